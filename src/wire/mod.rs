//! Messages between a test and its supervisor.

mod channel;
pub(crate) mod sinks;

pub(crate) use channel::Channel;
pub(crate) use sinks::{SinkCall, SinkReply};
