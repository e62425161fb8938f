//! Everything that is known about one guarded run once it has ended.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Audited, Entries, Unmet};

/// How the body or the command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Returned,
    /// With `Err`, or a failing `ExitCode`.
    ReturnedFailure,
    Panicked(String),
    /// For a command, its usual end. For a test, an exit before the end of its body.
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
}

impl Outcome {
    pub fn of(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signalled(signal);
        }
        Self::Exited(status.code().unwrap_or(-1))
    }
}

/// A real variable that a process did not get whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Withheld {
    pub name: String,
    /// It was set, with a decoy in place of its secret.
    pub has_decoy: bool,
}

/// What a failed job looked for in the workspace, and only the package's folder has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Missed {
    pub paths: Vec<String>,
    /// The value of `files` that brings them, and all that the job asked for already.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Observed {
    pub outcome: Outcome,
    pub effects: Entries,
    pub unmet: Vec<Unmet>,
    pub audits: Vec<Audited>,
    pub missed: Missed,
    /// The variables that may be why the body or the command itself failed.
    pub withheld: Vec<Withheld>,
    /// Why the portable guard ran, if it did.
    pub portable: Option<String>,
    /// Where a failed test's workspace is kept.
    pub kept: Option<PathBuf>,
}

impl Observed {
    /// Of a run in which nothing else was seen.
    pub fn of(outcome: Outcome) -> Self {
        Self {
            outcome,
            effects: Entries::default(),
            unmet: Vec::new(),
            audits: Vec::new(),
            missed: Missed::default(),
            withheld: Vec::new(),
            portable: None,
            kept: None,
        }
    }
}
