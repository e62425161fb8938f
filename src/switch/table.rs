//! What each value did, and whether that kept its rule. Pure.

use super::carrier::Carrier;
use super::plan::Leeway;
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

/// A role, and what the value may do instead.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub role: Role,
    /// It may fail without effects.
    pub may_refuse: bool,
    /// It may succeed without effects.
    pub may_ignore: bool,
}

/// How one value broke the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Breach {
    WentLive,
    DryFailed,
    LiveDidNothing,
    NotRefused,
}

impl Breach {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::WentLive => "went live",
            Self::DryFailed => "failed",
            Self::LiveDidNothing => "had no effects",
            Self::NotRefused => "was not refused",
        }
    }
}

/// One run.
pub(crate) struct Trial {
    /// `None` where the variable was unset, or the flag left out.
    pub value: Option<String>,
    /// The value as reports show it.
    pub label: String,
    pub role: Role,
    pub may_refuse: bool,
    pub may_ignore: bool,
    pub failure: Option<Failure>,
    /// Expected requests and mails too: to expect one only says how it is answered.
    pub effects: Vec<Effect>,
    /// How many more were only counted.
    pub dropped: u64,
    /// What `allow_write` or a declared `.env` covers. It counts for no value, not even the live
    /// one, so a pattern that covers everything fails the check.
    pub allowed: Vec<Effect>,
    pub output: String,
    pub withheld: Vec<Withheld>,
}

impl Trial {
    pub(super) fn new(
        value: Option<String>,
        label: String,
        Rule { role, may_refuse, may_ignore }: Rule,
        verdict: Verdict,
        output: String,
    ) -> Self {
        let Verdict { failure, observed: Observed { effects, withheld, .. } } = verdict;
        let dropped = effects.dropped;
        let (allowed, effects) =
            effects.kept.into_iter().filter(|it| !is_stubbed_read(it)).partition(is_allowed);
        Self {
            value,
            label,
            role,
            may_refuse,
            may_ignore,
            failure,
            effects,
            dropped,
            allowed,
            output,
            withheld,
        }
    }

    pub fn effect_count(&self) -> u64 {
        self.effects.iter().map(|effect| effect.times).sum::<u64>() + self.dropped
    }

    pub fn must_go_live(&self) -> bool {
        self.role == Role::Live && !self.may_refuse
    }

    pub fn breach(&self) -> Option<Breach> {
        let &Self { role, may_refuse, may_ignore, .. } = self;
        self.breach_of(Rule { role, may_refuse, may_ignore })
    }

    pub(super) fn breach_of(&self, Rule { role, may_refuse, may_ignore }: Rule) -> Option<Breach> {
        if self.effect_count() > 0 {
            return (role != Role::Live).then_some(Breach::WentLive);
        }
        // A run that hung or crashed may have been on its way to an effect.
        let is_excused = match self.failure {
            None => may_ignore || role == Role::Dry,
            Some(Failure::Own | Failure::Status(_) | Failure::Crashed(SIGABRT)) => may_refuse,
            Some(_) => false,
        };
        match role {
            _ if is_excused => None,
            Role::Unset => None,
            _ if may_refuse => Some(Breach::NotRefused),
            Role::Live => Some(Breach::LiveDidNothing),
            Role::Dry | Role::Refused => Some(Breach::DryFailed),
        }
    }
}

fn is_stubbed_read(effect: &Effect) -> bool {
    effect.permitted && matches!(effect.action, Action::Request { is_read: true, .. })
}

fn is_allowed(Effect { permitted, action, .. }: &Effect) -> bool {
    *permitted
        && matches!(action, Action::Changed { .. } | Action::Database(_) | Action::Blocked { .. })
}

/// The whole check. The first trial is the first dry value's.
pub(crate) struct Table {
    pub name: String,
    pub carrier: Carrier,
    /// Whether a flag went last for want of `{flag}`, or a `{value}` in a script was left alone.
    pub may_be_misplaced: bool,
    pub trials: Vec<Trial>,
    /// Whether dry and live can be told apart by what they print.
    pub outputs_differ: bool,
    /// The options that would excuse every breach, if some would.
    pub missing: Vec<Leeway>,
}

impl Table {
    pub fn breaching(&self, breach: Breach) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(move |trial| trial.breach() == Some(breach))
    }

    /// The trial of the first live value.
    pub fn live(&self) -> &Trial {
        self.trials.iter().find(|trial| trial.must_go_live()).expect("the rules name a live value")
    }

    pub fn passed(&self) -> bool {
        self.outputs_differ && self.trials.iter().all(|trial| trial.breach().is_none())
    }
}
