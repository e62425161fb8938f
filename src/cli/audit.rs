//! `dry-test audit`.

use std::io;
use std::process::{Command, ExitStatus};

use clap::Args;

use super::Program;
use super::error::{Error, cannot};
use super::reports::{ReportOptions, closing};
use crate::config::Project;
use crate::model::{Kind, Observed, Outcome};
use crate::report::{Checked, Found};
use crate::supervisor::{AUDITED_VARIABLE, Run};
use crate::verdict::Verdict;

#[derive(Args)]
pub(super) struct Arguments {
    /// Show the values of changed rows, which may be personal data
    #[arg(long)]
    show_values: bool,
    /// Also compare this source, which says when = "asked"
    #[arg(long, value_name = "NAME")]
    audit: Vec<String>,
    #[command(flatten)]
    reports: ReportOptions,
    #[command(flatten)]
    program: Program,
}

pub(super) fn audit(arguments: &Arguments) -> Result<i32, Error> {
    arguments.reports.begin("audit")?.finish(check(arguments))
}

fn check(arguments: &Arguments) -> Result<Checked, Error> {
    let run = Run::of_command(arguments.program.found()?, Project::of_command)?;
    let verdict = closing(&run, around_program(&run, arguments))?;
    Ok(Checked { program: arguments.program.name(&run), found: Found::Audit(verdict) })
}

fn around_program(
    run: &Run,
    Arguments { show_values, audit, program: Program { words }, .. }: &Arguments,
) -> Result<Verdict, Error> {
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
    let audits = run.finish_audit(audit)?;
    let outcome = Outcome::of(status.map_err(cannot("run", &words[0]))?);
    Ok(Verdict::of(&Kind::Program, None, Observed { audits, ..Observed::of(outcome) }))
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
