//! What a process may ask of its supervisor.

use serde::{Deserialize, Serialize};

use super::sinks::SinkCall;
use super::{Pipe, Trouble};
use crate::config::Spec;
use crate::model::{Job, Outcome};
use crate::verdict::Verdict;

/// Each is answered with a `Result<_, Trouble>` of the type named here.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// [`Progress`], again and again until it is done.
    Run(Box<(Job, Spec)>),
    /// `SinkReply`
    Sink(SinkCall),
    /// `()`
    BeginCapture,
    /// `Entries`
    EndCapture,
    /// `()`
    BeginArrange,
    /// `()`
    EndArrange,
    /// The `Diff` of this database.
    Changes(String),
    /// The `PathBuf` of a copy of this audited source.
    Stage(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Progress {
    Output(Pipe, #[serde(with = "serde_bytes")] Vec<u8>),
    Done(Box<Verdict>),
}

/// From a test's process. Without this message, the body has not run to its end.
#[derive(Serialize, Deserialize)]
pub(crate) struct Finished {
    pub outcome: Result<Outcome, Trouble>,
    /// Other threads still exist, or an alarm is due, so the process does not exit yet.
    pub waits: bool,
}
