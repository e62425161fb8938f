//! What a run did.

use std::fmt;

use super::{Mode, Plan};

/// The outcome of a run. It prints as one line, which no two modes share:
///
/// ```text
/// dry run: would write 3 records; plan 9f3c0d5e7a41b268
/// live run: wrote 3 records
/// live run: paused after 0 of 3 records
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "only the summary tells a dry or paused run from one that wrote everything"]
pub struct Summary {
    pub(super) mode: Mode,
    pub(super) plan: Plan,
    pub(super) written: usize,
}

impl Summary {
    /// The gate's mode.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Every record that the run was given, written or not.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// How many records were written, from the start of the plan.
    pub fn written(&self) -> usize {
        self.written
    }

    /// Whether the pause switch held records back.
    pub fn was_paused(&self) -> bool {
        self.mode == Mode::Live && self.written < self.plan.records().len()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, plan, written } = self;
        let all = Records(plan.records().len());
        write!(formatter, "{mode} run: ")?;
        match mode {
            Mode::Dry => write!(formatter, "would write {all}; plan {}", plan.digest()),
            Mode::Live if self.was_paused() => write!(formatter, "paused after {written} of {all}"),
            Mode::Live => write!(formatter, "wrote {all}"),
        }
    }
}

/// A count, with its noun.
pub(super) struct Records(pub usize);

impl fmt::Display for Records {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} record{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}
