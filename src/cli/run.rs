//! `dry-test run`.

use std::path::PathBuf;

use clap::Args;

use super::{Program, STATUS_COMMAND_FAILED};
use crate::policy::{AllowWrite, Folder, Spec, Stubs};
use crate::report::{self, Audience, Palette};
use crate::supervisor::{Run, Runner, STATUS_EFFECTS};
use crate::verdict::Verdict;
use crate::wire::{Entry, Job, Relay};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    scratch: Scratch,
    #[command(flatten)]
    program: Program,
}

/// What the attribute's options are to a test.
#[derive(Args)]
pub(super) struct Scratch {
    /// Run in a scratch copy of this folder, not in the current one
    #[arg(long, value_name = "DIR")]
    fixture: Option<PathBuf>,
    /// Permit changes in the copy, in the scratch home (~/...) or temp folder ($TMPDIR/...)
    #[arg(long, value_name = "GLOB")]
    allow_write: Vec<String>,
    /// Set a variable; {http}, {smtp} and {workspace} expand
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Plant a fake secret, as a variable or a file (~/...), and report where it goes
    #[arg(long, value_name = "NAME")]
    decoy: Vec<String>,
    /// Take HTTP, mail and program stubs from this TOML file
    #[arg(long, value_name = "FILE")]
    stubs: Option<PathBuf>,
}

/// Every brace but a placeholder's is text.
fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("it is not NAME=value")?;
    let escaped = value.replace('{', "{{").replace('}', "}}");
    let unescape = |value: String, name: &str| {
        value.replace(&format!("{{{{{name}}}}}"), &format!("{{{name}}}"))
    };
    Ok((name.to_owned(), ["http", "smtp", "workspace"].into_iter().fold(escaped, unescape)))
}

impl Scratch {
    pub fn spec(&self) -> Result<Spec, String> {
        AllowWrite::new(&self.allow_write)?;
        let in_workspace = self
            .allow_write
            .iter()
            .find(|glob| matches!(Folder::split(glob), Ok((Folder::Workspace, _))));
        if let (Some(glob), None) = (in_workspace, &self.fixture) {
            return Err(format!(
                "--allow-write {glob:?} needs --fixture, since the current folder is never changed"
            ));
        }
        Ok(Spec {
            env: self.env.clone(),
            decoys: self.decoy.clone(),
            fixture: self.fixture.clone(),
            allow_write: self.allow_write.clone(),
            stubs: self
                .stubs
                .as_deref()
                .map(Stubs::read)
                .transpose()
                .map_err(|error| error.to_string())?,
            ..Spec::default()
        })
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<i32, String> {
    let (spec, command) = (arguments.scratch.spec()?, arguments.program.found()?);
    let run = Run::of_command(command)?;
    let job = Job {
        spec,
        entry: Entry::Program { command: command.to_vec(), in_foreground: true },
        relay: Relay::Live,
        source: None,
    };
    let observed = run
        .open()
        .and_then(|()| Runner::new(run.clone()).run(&job, &mut |pipe, bytes| pipe.write(&bytes)));
    run.close();
    let observed = observed?;
    let verdict = Verdict::of(&job.spec, &observed, true);
    eprint!(
        "{}",
        report::verdict(
            &command[0].to_string_lossy(),
            &verdict,
            Audience::Command,
            Palette::for_stderr()
        )
    );
    if let Some(reason) = &observed.portable {
        eprintln!("{}", report::portable_guard(reason));
    }
    Ok(match (verdict.is_clean(), &verdict.failure) {
        (false, _) => STATUS_EFFECTS,
        (true, Some(_)) => STATUS_COMMAND_FAILED,
        (true, None) => 0,
    })
}
