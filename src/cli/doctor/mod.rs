//! `dry-test doctor`: tries each guard against a decoy, and says what holds on this machine.

mod decoy;
#[cfg(target_os = "linux")]
mod limits;
mod probe;

use std::process::{Command, Stdio};
use std::{env, io};

use clap::ValueEnum;
use decoy::Decoy;
use probe::Channel;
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
            let consequence = "There is no kernel guard here, so every #[dry_test] fails.";
            (format!("{consequence}\n{}", said.join("\n")), STATUS_TROUBLE)
        }
        (None, 0) => ("Every guard holds on this machine.".to_owned(), 0),
        (None, _) => ("Not every guard could be shown to hold here.".to_owned(), STATUS_EFFECTS),
    };
    print(&format!("\n{summary}\n"));
    #[cfg(target_os = "linux")]
    if status != STATUS_TROUBLE {
        let limits = limits::limits().map_err(DoctorError::Probe)?;
        limits.iter().for_each(|limit| print(&format!("\n{limit}\n")));
    }
    Ok(status)
}

/// Runs the probe once against a new decoy, through the command that a user would run.
fn attempt(channel: Channel, protection: Protection) -> Result<Finding, DoctorError> {
    let cannot = |error| DoctorError::Attempt(channel.title(), error);
    let own = env::current_exe().map_err(cannot)?;
    let decoy = Decoy::new(channel, &own).map_err(cannot)?;
    let mut command = Command::new(&own);
    match protection {
        Protection::None => &mut command,
        Protection::Guard => command.args(["run", "--timeout=30s", "--"]).arg(&own),
        Protection::Seal => command.args(["seal", "--"]).arg(&own),
    };
    decoy.aim(command.args(["probe", &channel.name()]));
    let output = command.stdin(Stdio::null()).output().map_err(cannot)?;
    let (printed, report) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    // A variable is simply not there, so there is no attempt to report.
    let is_reported = channel == Channel::Variable || report.contains(&decoy.name);
    Ok(if decoy.was_reached(&printed).map_err(cannot)? {
        Finding::Reached
    } else if output.status.code() == Some(STATUS_TROUBLE) {
        Finding::CannotStart(report.trim().trim_start_matches("dry-test: ").to_owned())
    } else if is_reported && printed.contains(probe::TRIED) {
        Finding::Stopped
    } else {
        Finding::Unreported
    })
}
