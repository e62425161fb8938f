//! `dry-test run`.

use std::path::PathBuf;

use clap::Args;

use super::Program;
use super::error::Error;
use super::guarded::{Checked, Guarded, Prepared};
use crate::config::paths::real;
use crate::config::{AllowWrite, Folder, Spec};
use crate::model::{Entry, Job, Kind, Relay};
use crate::report::{self, Audience, Palette, json};
use crate::supervisor::{STATUS_COMMAND_FAILED, STATUS_EFFECTS};
use crate::wire::{Pipe, streams_are_joined};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    guarded: Guarded,
    /// Permit changes in the copy, in the scratch home (~/...) or temp folder ($TMPDIR/...), or
    /// in a database (NAME:TABLE)
    #[arg(long, value_name = "GLOB")]
    allow_write: Vec<String>,
    /// Compare this [[audit]] source of dry-test.toml around the run
    #[arg(long, value_name = "NAME")]
    audit: Vec<String>,
    /// Save what `fetch` grants bring in this stubs file, for --stubs to replay offline
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

impl Arguments {
    fn with_recording(&self, spec: Spec) -> Spec {
        let Some(file) = &self.record else { return spec };
        // Its old recording would answer in place of the real host.
        let is_same = self.guarded.stubs.as_ref().is_some_and(|stubs| real(stubs) == real(file));
        let stubs = spec.stubs.filter(|_| !is_same);
        Spec { records: true, stubs_file: Some(file.clone()), stubs, ..spec }
    }

    fn checked_allow_write(&self) -> Result<Vec<String>, Error> {
        AllowWrite::new(&self.allow_write)?;
        let is_in_workspace = |glob: &&String| {
            !glob.contains(':') && matches!(Folder::split(glob), Ok((Folder::Workspace, _)))
        };
        match (self.allow_write.iter().find(is_in_workspace), &self.guarded.fixture) {
            (Some(glob), None) => Err(Error::WriteInPlace(glob.clone())),
            _ => Ok(self.allow_write.clone()),
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<i32, Error> {
    arguments.guarded.check(&arguments.program, |Prepared { mut runner, spec, command, name }| {
        let allow_write = arguments.checked_allow_write()?;
        let spec = Spec { allow_write, audit: arguments.audit.clone(), ..spec };
        let spec = arguments.with_recording(spec);
        let relay = Relay::Data { joined: streams_are_joined() };
        let job = Job { kind: Kind::Program, entry: Entry::Program(command), relay };
        let verdict = runner.run(&job, &spec, Pipe::printer())?;
        let palette = Palette::for_stderr().with_verbose_flag(arguments.guarded.verbose);
        let mut text = report::verdict(name, &verdict, Audience::Command, palette);
        text.extend(
            verdict.observed.portable.iter().map(|reason| report::portable_guard(reason) + "\n"),
        );
        Pipe::Stderr.write(text.as_bytes());
        let status = match (verdict.is_clean(), &verdict.failure) {
            (false, _) => STATUS_EFFECTS,
            (true, Some(_)) => STATUS_COMMAND_FAILED,
            (true, None) => 0,
        };
        Ok(Checked { status, json: json::run(name, &verdict) })
    })
}
