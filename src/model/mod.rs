//! Plain data that every other module may use. It imports none of them.

mod actor;
#[cfg(feature = "mysql")]
mod announced;
pub(crate) mod audit;
mod caches;
mod content;
mod database;
mod effect;
mod job;
mod journal;
mod ledger;
mod observed;
mod touches;

pub use actor::Actor;
pub(crate) use audit::Audited;
pub(crate) use caches::ToolCache;
pub(crate) use content::{Content, Data, Omitted, Room};
pub use database::{DatabaseChange, DatabaseEffect, Statement};
pub(crate) use effect::FETCH_FAILED;
pub(crate) use effect::Unmet;
pub use effect::{Action, Attempt, Change, Difference, Effect, Nearest};
pub(crate) use job::{Body, Code, Entry, Job, Kind, Relay, TestName};
#[cfg_attr(not(feature = "cli"), allow(unused_imports))]
pub(crate) use journal::{Journal, Subject, Writer, Writes, Written};
pub(crate) use ledger::{Entries, GrantUse, Ledger, Read};
pub(crate) use observed::{Missed, Observed, Outcome, Withheld};
pub(crate) use touches::{Leftovers, Touch, Touched, Touches};
