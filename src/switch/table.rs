//! What each value did, and the rules that it is held to. Pure.

use crate::model::{Action, Effect, Observed, Withheld};
use crate::verdict::{Failure, Verdict};

/// What a panic ends in where it does not unwind.
const SIGABRT: i32 = 6;

/// What a value should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Dry,
    Live,
    Unset,
    Refused,
}

/// How one value broke the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breach {
    WentLive,
    DryFailed,
    LiveDidNothing,
    NotRefused,
}

/// One run.
pub(crate) struct Trial {
    /// `None` where the variable was unset.
    pub value: Option<String>,
    pub role: Role,
    pub failure: Option<Failure>,
    /// Expected requests and mails too: to expect one only says how it is answered.
    pub effects: Vec<Effect>,
    /// How many more were only counted.
    pub dropped: u64,
    pub output: String,
    pub withheld: Vec<Withheld>,
}

impl Trial {
    pub(super) fn new(value: Option<String>, role: Role, verdict: Verdict, output: String) -> Self {
        let Verdict { failure, observed: Observed { effects, withheld, .. } } = verdict;
        let kept = effects.kept.into_iter().filter(|effect| !is_stubbed_read(effect)).collect();
        Self { value, role, failure, effects: kept, dropped: effects.dropped, output, withheld }
    }

    pub fn effect_count(&self) -> u64 {
        self.effects.iter().map(|effect| effect.times).sum::<u64>() + self.dropped
    }

    pub fn breach(&self) -> Option<Breach> {
        let was_refused = matches!(
            self.failure,
            Some(Failure::Own | Failure::Status(_) | Failure::Crashed(SIGABRT))
        );
        match (self.role, self.effect_count()) {
            (Role::Live, 0) => Some(Breach::LiveDidNothing),
            (Role::Live, _) | (Role::Unset, 0) => None,
            (_, 1..) => Some(Breach::WentLive),
            (Role::Dry, 0) => self.failure.as_ref().map(|_| Breach::DryFailed),
            (Role::Refused, 0) => (!was_refused).then_some(Breach::NotRefused),
        }
    }
}

fn is_stubbed_read(effect: &Effect) -> bool {
    effect.permitted && matches!(effect.action, Action::Request { is_read: true, .. })
}

/// The whole check. The first trial is the first dry value's.
pub(crate) struct Table {
    pub name: String,
    pub trials: Vec<Trial>,
    /// Whether dry and live can be told apart by what they print.
    pub outputs_differ: bool,
}

impl Table {
    pub fn breaching(&self, breach: Breach) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(move |trial| trial.breach() == Some(breach))
    }

    pub fn passed(&self) -> bool {
        self.outputs_differ && self.trials.iter().all(|trial| trial.breach().is_none())
    }
}
