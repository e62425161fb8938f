//! Messages between a test and its supervisor.

mod channel;
mod door;
mod messages;
mod notes;
pub(crate) mod sinks;
mod streams;

pub(crate) use channel::{Channel, Trouble, frame};
pub(crate) use door::*;
pub(crate) use messages::*;
pub(crate) use notes::*;
pub(crate) use streams::*;
