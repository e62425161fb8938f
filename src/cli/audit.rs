//! `dry-test audit`.

use std::process::Command;

use clap::Args;

use super::{Program, STATUS_COMMAND_FAILED};
use crate::audit::{Audit, Options};
use crate::policy::CONFIG_FILE;
use crate::report;
use crate::supervisor::{AUDITED_VARIABLE, Run, STATUS_EFFECTS};

#[derive(Args)]
pub(super) struct Arguments {
    /// Show the values of changed rows, which may be personal data
    #[arg(long)]
    show_values: bool,
    #[command(flatten)]
    program: Program,
}

pub(super) fn audit(arguments: &Arguments) -> Result<i32, String> {
    let run = Run::of_command(arguments.program.found()?)?;
    let status = around_program(&run, arguments);
    run.close();
    status
}

fn around_program(
    run: &Run,
    Arguments { show_values, program: Program { words } }: &Arguments,
) -> Result<i32, String> {
    let sources = &run.config.sources;
    let config_file = run
        .config
        .file
        .as_ref()
        .filter(|_| !sources.is_empty())
        .ok_or(format!("no {CONFIG_FILE} here or above has an [[audit]]"))?;
    let audit =
        Audit::begin(sources, &Options { show_values: *show_values, ..run.audit_options() })
            .map_err(|error| error.to_string())?;
    let status =
        Command::new(&words[0]).args(&words[1..]).env(AUDITED_VARIABLE, config_file).status();
    let audits = audit.finish().map_err(|error| error.to_string())?;
    audits.iter().flat_map(report::audit::lines).for_each(|line| eprintln!("{line}"));
    let status = status.map_err(|error| format!("cannot run {:?}: {error}", words[0]))?;
    Ok(match (audits.iter().all(|audited| audited.is_unchanged()), status.success()) {
        (false, _) => STATUS_EFFECTS,
        (true, false) => STATUS_COMMAND_FAILED,
        (true, true) => 0,
    })
}
