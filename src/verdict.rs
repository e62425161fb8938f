//! Judges what was observed. Pure: it looks at nothing else.

use serde::{Deserialize, Serialize};

use crate::model::{Effect, Kind, Observed, Outcome};

/// Why the body or command itself counts as failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// It panicked or returned an error, and has said so itself.
    Own,
    DidNotPanic,
    WrongPanic {
        expected: String,
    },
    ExitedEarly(i32),
    Status(i32),
    Crashed(i32),
    TimedOut(std::time::Duration),
}

/// The supervisor reaches it once, and it travels to whoever prints it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub observed: Observed,
    pub failure: Option<Failure>,
}

impl Verdict {
    /// `should_panic` is the text that the body must panic with.
    pub fn of(kind: &Kind, should_panic: Option<&str>, observed: Observed) -> Self {
        let failure = match (&observed.outcome, should_panic) {
            (Outcome::Panicked(message), Some(expected)) => (!message.contains(expected))
                .then(|| Failure::WrongPanic { expected: expected.to_owned() }),
            (Outcome::Returned | Outcome::ReturnedFailure, Some(_)) => Some(Failure::DidNotPanic),
            (Outcome::Returned, None) => None,
            (Outcome::ReturnedFailure | Outcome::Panicked(_), None) => Some(Failure::Own),
            (&Outcome::Exited(status), _) if matches!(kind, Kind::Test { .. }) => {
                Some(Failure::ExitedEarly(status))
            }
            // In a trial, a function may refuse a value by exiting, as a program does.
            (&Outcome::Exited(status), _) => (status != 0).then_some(Failure::Status(status)),
            (&Outcome::Signalled(signal), _) => Some(Failure::Crashed(signal)),
            (&Outcome::TimedOut(limit), _) => Some(Failure::TimedOut(limit)),
        };
        Self { observed, failure }
    }

    /// The effects that nothing permits, in order.
    pub fn leaks(&self) -> impl Iterator<Item = &Effect> {
        self.observed.effects.kept.iter().filter(|effect| !effect.permitted)
    }

    /// Whether the world was left alone, and every expectation met.
    pub fn is_clean(&self) -> bool {
        self.leaks().next().is_none()
            && self.observed.effects.dropped == 0
            && self.observed.unmet.is_empty()
            && self.observed.audits.iter().all(|audit| audit.is_unchanged)
    }

    pub fn passed(&self) -> bool {
        self.failure.is_none() && self.is_clean()
    }

    /// Whether the report says something even of a test that passed.
    pub fn has_remarks(&self) -> bool {
        let Observed { audits, effects, .. } = &self.observed;
        !audits.is_empty() || !effects.grants_used.is_empty() || !effects.reads.is_empty()
    }
}
