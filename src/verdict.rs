//! Judges what was observed. Pure: it looks at nothing else.

use crate::config::Spec;
use crate::model::{Effect, Observed, Outcome};

/// Why the body or command itself counts as failed.
#[derive(Clone, Debug, PartialEq, Eq)]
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

pub(crate) struct Verdict<'a> {
    pub observed: &'a Observed,
    pub failure: Option<Failure>,
    /// The effects that nothing permits, in order.
    pub leaks: Vec<&'a Effect>,
}

impl<'a> Verdict<'a> {
    pub fn of(spec: &Spec, observed: &'a Observed, is_program: bool) -> Self {
        let failure = match (&observed.outcome, &spec.should_panic) {
            (Outcome::Panicked(message), Some(expected)) => (!message.contains(expected))
                .then(|| Failure::WrongPanic { expected: expected.clone() }),
            (Outcome::Returned | Outcome::ReturnedFailure, Some(_)) => Some(Failure::DidNotPanic),
            (Outcome::Returned, None) => None,
            (Outcome::ReturnedFailure | Outcome::Panicked(_), None) => Some(Failure::Own),
            (&Outcome::Exited(status), _) if is_program => {
                (status != 0).then_some(Failure::Status(status))
            }
            (&Outcome::Exited(status), _) => Some(Failure::ExitedEarly(status)),
            (&Outcome::Signalled(signal), _) => Some(Failure::Crashed(signal)),
            (&Outcome::TimedOut(limit), _) => Some(Failure::TimedOut(limit)),
        };
        Self {
            observed,
            failure,
            leaks: observed.effects.kept.iter().filter(|effect| !effect.permitted).collect(),
        }
    }

    /// Every occurrence counts, also those that were not kept.
    pub fn leak_count(&self) -> u64 {
        self.leaks.iter().map(|effect| effect.times).sum::<u64>() + self.observed.effects.dropped
    }

    /// Whether the world was left alone, and every expectation met.
    pub fn is_clean(&self) -> bool {
        self.leak_count() == 0
            && self.observed.unmet.is_empty()
            && self.observed.audits.iter().all(|audit| audit.is_unchanged)
    }

    pub fn passed(&self) -> bool {
        self.failure.is_none() && self.is_clean()
    }

    /// Whether a test with this verdict has nothing to tell.
    pub fn is_silent(&self) -> bool {
        self.passed() && !self.has_remarks() && self.observed.portable.is_none()
    }

    /// Whether the report says something even of a test that passed.
    pub fn has_remarks(&self) -> bool {
        !self.observed.audits.is_empty() || !self.observed.effects.grants_used.is_empty()
    }
}
