//! `dry-test run`.

use std::path::PathBuf;

use clap::Args;

use super::Program;
use super::error::Error;
use super::guarded::{Guarded, Prepared};
use crate::config::Spec;
use crate::config::paths::real;
use crate::model::{Entry, Job, Kind, Relay};
use crate::report::{self, Audience, Found, Palette};
use crate::wire::{Pipe, streams_are_joined};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    guarded: Guarded,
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
}

pub(super) fn run(arguments: &Arguments) -> Result<i32, Error> {
    arguments.guarded.check(
        "run",
        &arguments.program,
        |Prepared { runner, spec, command, name }| {
            let spec = Spec { audit: arguments.audit.clone(), ..spec };
            let spec = arguments.with_recording(spec);
            let relay = Relay::Data { joined: streams_are_joined() };
            let job = Job { kind: Kind::Program, entry: Entry::Program(command), relay };
            let verdict = runner.in_foreground().run(&job, &spec, Pipe::printer())?;
            let palette = Palette::for_stderr().with_verbose_flag(arguments.guarded.verbose);
            let mut text = report::verdict(name, &verdict, Audience::Command, palette);
            text.extend(
                verdict
                    .observed
                    .portable
                    .iter()
                    .map(|reason| report::portable_guard(reason) + "\n"),
            );
            Pipe::Stderr.write(report::inert(&text).as_bytes());
            Ok(Found::Run(verdict))
        },
    )
}
