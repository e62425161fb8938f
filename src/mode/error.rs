//! Why a gate did not write everything.

use std::path::PathBuf;
use std::{fmt, io};

use super::summary::Records;
use super::{Digest, SwitchError};
use crate::printable::shown;

/// A live gate's reason to write nothing at all.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// No canary tag was given, or a blank one.
    NoCanary,
    /// The plan is over the limit, and nobody reviewed it.
    Unreviewed {
        /// The size of the plan.
        records: usize,
        /// The most that need no review.
        limit: usize,
    },
    /// The plan is not the one that was reviewed. Its own digest is withheld, so that the only
    /// way to it is a dry run.
    PlanChanged {
        /// The digest that was given.
        reviewed: Digest,
    },
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NoCanary => write!(formatter, "a live run needs a canary tag"),
            Self::Unreviewed { records, limit } => write!(
                formatter,
                "refused {}, as the limit is {limit}: review a dry run, and give its plan's digest",
                Records(records)
            ),
            Self::PlanChanged { reviewed } => write!(
                formatter,
                "refused a plan that differs from the reviewed {reviewed}: review a new dry run"
            ),
        }
    }
}

impl std::error::Error for Refusal {}

/// Why a run failed. `E` is the client's own error.
#[derive(Debug)]
#[non_exhaustive]
pub enum RunError<E> {
    /// Nothing was written, and the live client was not built.
    Refused(Refusal),
    /// The live client could not be built.
    Connect(E),
    /// A write failed, and none was tried after it.
    Write {
        /// How many succeeded before it. If none, it was the canary.
        written: usize,
        /// The client's error.
        error: E,
    },
    /// The pause switch was unset or misspelt, so the run stopped.
    PauseSwitch {
        /// How many records were written before that.
        written: usize,
        /// What the switch said.
        error: SwitchError,
    },
    /// A dry run could not append to its journal.
    Journal {
        /// The journal's path.
        path: PathBuf,
        /// The system's error.
        error: io::Error,
    },
}

impl<E: fmt::Display> fmt::Display for RunError<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut stopped = |written: usize, error: &dyn fmt::Display| {
            write!(formatter, "stopped after {}: {error}", Records(written))
        };
        match self {
            Self::Write { written: 0, error } => write!(formatter, "the canary failed: {error}"),
            Self::Write { written, error } => stopped(*written, error),
            Self::PauseSwitch { written, error } => stopped(*written, error),
            Self::Refused(refusal) => refusal.fmt(formatter),
            Self::Connect(error) => write!(formatter, "cannot build the live client: {error}"),
            Self::Journal { path, error } => {
                write!(formatter, "cannot append to {}: {error}", shown(path))
            }
        }
    }
}

// Not `E: Error`, which `Box<dyn Error>` and `anyhow::Error` are not. The message holds the cause.
impl<E: fmt::Debug + fmt::Display> std::error::Error for RunError<E> {}
