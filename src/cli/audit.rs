//! `dry-test audit`.

use std::io;
use std::process::{Command, ExitStatus};

use clap::Args;

use super::Program;
use super::error::{Error, cannot};
use crate::config::Project;
use crate::supervisor::{AUDITED_VARIABLE, Run, STATUS_COMMAND_FAILED, STATUS_EFFECTS};

#[derive(Args)]
pub(super) struct Arguments {
    /// Show the values of changed rows, which may be personal data
    #[arg(long)]
    show_values: bool,
    /// Also compare this source, which says when = "asked"
    #[arg(long, value_name = "NAME")]
    audit: Vec<String>,
    #[command(flatten)]
    program: Program,
}

pub(super) fn audit(arguments: &Arguments) -> Result<i32, Error> {
    let run = Run::of_command(arguments.program.found()?, Project::of_command)?;
    let status = around_program(&run, arguments);
    run.close();
    status
}

fn around_program(
    run: &Run,
    Arguments { show_values, audit, program: Program { words } }: &Arguments,
) -> Result<i32, Error> {
    let mut sources = run.always_audited();
    for name in audit {
        let source = run.config.source(name).map_err(crate::supervisor::Error::from)?;
        sources.extend(source.is_only_asked().then(|| source.clone()));
    }
    let config_file =
        run.config.file.as_ref().filter(|_| !sources.is_empty()).ok_or(Error::NothingToAudit)?;
    let audit = run.begin_audit(&sources, *show_values)?;
    let status =
        wait_for(Command::new(&words[0]).args(&words[1..]).env(AUDITED_VARIABLE, config_file));
    let is_unchanged = run.finish_audit(audit)?;
    let status = status.map_err(cannot("run", &words[0]))?;
    Ok(match (is_unchanged, status.success()) {
        (false, _) => STATUS_EFFECTS,
        (true, false) => STATUS_COMMAND_FAILED,
        (true, true) => 0,
    })
}

/// A signal ends the program and not the audit: an interrupted run may have leaked the most.
fn wait_for(command: &mut Command) -> io::Result<ExitStatus> {
    let mut program = command.spawn()?;
    #[cfg(unix)]
    crate::sys::forward_signals_to(Some(rustix::process::Pid::from_child(&program)));
    let status = program.wait();
    #[cfg(unix)]
    crate::sys::forward_signals_to(None);
    status
}
