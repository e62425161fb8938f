//! Plain data that every other module may use. It imports none of them.

pub(crate) mod audit;
mod content;
mod effect;
mod job;
mod ledger;
mod observed;
mod touches;

pub(crate) use audit::Audited;
pub(crate) use content::{Content, Data, Omitted, Room};
pub(crate) use effect::Unmet;
pub use effect::{Action, Actor, Attempt, Change, Difference, Effect, Nearest};
pub(crate) use job::{Body, Code, Entry, Job, Kind, Relay, TestName};
pub(crate) use ledger::{Entries, GrantUse, Ledger};
pub(crate) use observed::{Observed, Outcome, Withheld};
pub(crate) use touches::{Leftovers, Touch, Touched, Touches};
