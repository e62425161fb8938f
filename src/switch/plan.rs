//! What the user says about a switch, and the ways in which that can make no sense.

use crate::wire::Trouble;

const FLAG_FORM: &str = "dry-test switch --flag=--dry-run -- CMD";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0:?} is not the name of a variable")]
    BadName(String),
    #[error(
        "{0:?} is neither an option nor the name of a variable; \
         a flag is checked with: dry-test switch --flag={flag} -- CMD",
        flag = .0.escape_debug()
    )]
    FlagAsName(String),
    #[error(
        "there is no switch to check; give one of\n  \
         dry-test switch NAME --dry VALUE --live VALUE -- CMD\n  \
         dry-test switch --dry VALUE --live VALUE -- CMD --mode={{value}}\n  {FLAG_FORM}"
    )]
    NoSwitch,
    #[error("a flag is there or not, so it takes no {0}; the form is: {FLAG_FORM}")]
    NotForFlag(&'static str),
    #[error("a flag has no {{value}}; mark its place in CMD with {{flag}}")]
    ValueForFlag,
    #[error("{0:?} is not a flag; the form is: {FLAG_FORM}")]
    BadFlag(String),
    #[error("CMD has {0:?} already; leave it out, or mark its place with {{flag}}")]
    FlagInCommand(String),
    #[error("a function has no arguments; use check_program")]
    NoArguments,
    #[error(
        "the switch needs a dry value and a live value: \
         --dry VALUE --live VALUE, or for a boolean, --preset bool --dry true"
    )]
    MissingValue,
    #[error(
        "--preset bool needs one meaning for true: \
         --dry true for a switch such as DRY_RUN, or --live true for one such as APPLY"
    )]
    UnclearTruth,
    #[error("--live-by-default needs a variable, or both --flag and --live-flag")]
    NoDefault,
    #[error("{0:?} cannot be both dry and live")]
    DryAndLive(String),
    #[error("no variable or argument can hold {0:?}")]
    BadValue(String),
    #[error(transparent)]
    Trial(#[from] Trouble),
}

/// An option that lets the code do more than accept the named values and refuse all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leeway {
    Bool,
    AnyCase,
    FailSafe,
    LiveByDefault,
}

impl Leeway {
    pub const ALL: [Self; 4] = [Self::Bool, Self::AnyCase, Self::FailSafe, Self::LiveByDefault];

    pub fn option(self) -> &'static str {
        match self {
            Self::Bool => "--preset bool",
            Self::AnyCase => "--any-case",
            Self::FailSafe => "--fail-safe",
            Self::LiveByDefault => "--live-by-default",
        }
    }
}

/// A switch, and the spellings that the code is meant to accept.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub name: Option<String>,
    /// Whether `dry` and `live` are flags, and not values.
    pub is_flag: bool,
    pub dry: Vec<String>,
    pub live: Vec<String>,
    pub leeway: Vec<Leeway>,
}

impl Plan {
    /// What reports call the switch.
    pub fn title(&self) -> &str {
        let flag = self.named_values().next().filter(|_| self.is_flag);
        self.name.as_ref().or(flag).map_or("{value}", String::as_str)
    }

    pub(super) fn named_values(&self) -> impl Iterator<Item = &String> {
        self.dry.iter().chain(&self.live)
    }
}
