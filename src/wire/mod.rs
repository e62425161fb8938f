//! Messages between a test and its supervisor.

mod channel;
mod door;
mod messages;
pub(crate) mod sinks;

pub(crate) use channel::{Channel, Stream, frame};
pub(crate) use door::*;
pub(crate) use messages::*;
