//! `dry-test doctor`: tries each guard against a decoy, and says what holds on this machine.

mod decoy;
mod probe;

use std::process::{Command, Output, Stdio};
use std::{env, io};

use clap::ValueEnum;
use decoy::Decoy;
use probe::{Ability, Channel, GOT_IT, TRIED};
pub(super) use probe::{Arguments as ProbeArguments, probe};

use super::print;
use crate::report::{Palette, escape_controls};
use crate::supervisor::{STATUS_EFFECTS, STATUS_TROUBLE};

#[derive(Debug, thiserror::Error)]
pub(super) enum DoctorError {
    #[error("cannot try to {0}: {1}")]
    Attempt(&'static str, io::Error),
    #[error("cannot run a probe: {0}")]
    Probe(io::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Protection {
    None,
    Guard,
    Seal,
}

#[derive(Clone, PartialEq, Eq)]
enum Finding {
    Reached,
    Stopped,
    /// The decoy was spared, but the report does not name the attempt.
    Unreported,
    /// With what dry-test said.
    CannotStart(String),
}

pub(super) fn doctor() -> Result<i32, DoctorError> {
    let palette = Palette::for_stdout();
    let row = |[attempt, bare, guarded, sealed]: [&str; 4]| {
        format!("{}\n", format!("  {attempt:<34} {bare:<11} {guarded} {sealed}").trim_end())
    };
    print(&row(["attempt on a decoy", "unguarded", "guarded    ", "sealed"]));
    let (mut faults, mut no_guard) = (0, None);
    for &channel in Channel::value_variants() {
        if attempt(channel, Protection::None)? != Finding::Reached {
            faults += 1;
            print(&row([channel.title(), "NOT REACHED", "not tried  ", "not tried"]));
            continue;
        }
        let mut cell = |protection| {
            let (word, holds) = match attempt(channel, protection)? {
                Finding::Stopped => ("holds", true),
                Finding::Reached => ("OPEN", false),
                Finding::Unreported => ("UNREPORTED", false),
                Finding::CannotStart(reason) => {
                    no_guard.get_or_insert(reason);
                    ("NO GUARD", false)
                }
            };
            faults += usize::from(!holds);
            let word = format!("{word:<11}");
            Ok::<_, DoctorError>(if holds { word } else { palette.leak(&word) })
        };
        let guarded = cell(Protection::Guard)?;
        let sealed = if channel.is_sealed() { cell(Protection::Seal)? } else { "-".to_owned() };
        print(&row([channel.title(), "reached", &guarded, &sealed]));
    }
    let (summary, status) = match (no_guard, faults) {
        (Some(reason), _) => {
            let said: Vec<_> = reason.lines().map(escape_controls).collect();
            let consequence = "There is no kernel guard here, so guarded tests and commands fail.";
            (format!("{consequence}\n{}", said.join("\n")), STATUS_TROUBLE)
        }
        (None, 0) => ("Every guard holds on this machine.".to_owned(), 0),
        (None, _) => ("Not every guard could be shown to hold here.".to_owned(), STATUS_EFFECTS),
    };
    print(&format!("\n{summary}\n"));
    for &ability in Ability::value_variants() {
        if status != STATUS_TROUBLE && is_missing(ability).map_err(DoctorError::Probe)? {
            print(&format!("\n{}\n", ability.without_it()));
        }
    }
    Ok(status)
}

fn attempt(channel: Channel, protection: Protection) -> Result<Finding, DoctorError> {
    let cannot = |error| DoctorError::Attempt(channel.title(), error);
    let decoy = Decoy::new(channel).map_err(cannot)?;
    let output = run_probe(&name_of(channel), protection, &decoy).map_err(cannot)?;
    let [printed, report] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    // A variable is simply not there, so there is no attempt to report.
    let is_reported = channel == Channel::Variable || report.contains(&decoy.name);
    Ok(if decoy.was_reached(&printed).map_err(cannot)? {
        Finding::Reached
    } else if output.status.code() == Some(STATUS_TROUBLE) {
        Finding::CannotStart(report.trim().trim_start_matches("dry-test: ").to_owned())
    } else if is_reported && printed.contains(TRIED) {
        Finding::Stopped
    } else {
        Finding::Unreported
    })
}

fn is_missing(ability: Ability) -> io::Result<bool> {
    // The decoy is not tried, but gives the probe a home and a project of its own.
    let (argument, decoy) =
        (format!("--ability={}", name_of(ability)), Decoy::new(Channel::Variable)?);
    let printed = run_probe(&argument, Protection::Guard, &decoy)?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    Ok(printed.contains(TRIED) && !printed.contains(GOT_IT))
}

/// Runs the probe through the command that a user would run.
fn run_probe(argument: &str, protection: Protection, decoy: &Decoy) -> io::Result<Output> {
    let own = env::current_exe()?;
    let mut command = Command::new(&own);
    match protection {
        Protection::None => &mut command,
        Protection::Guard => command.args(["run", "--timeout=30s", "--"]).arg(&own),
        Protection::Seal => command.args(["seal", "--"]).arg(&own),
    };
    decoy.aim(command.args(["probe", argument]));
    command.stdin(Stdio::null()).output()
}

fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
