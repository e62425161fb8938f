//! Messages between a test and its supervisor.

mod channel;

pub(crate) use channel::Channel;
