//! Messages between a test and its supervisor.

mod channel;
mod door;
mod messages;
#[cfg(target_os = "linux")]
mod notes;
pub(crate) mod sinks;
mod streams;

pub(crate) use channel::{Channel, Stream};
pub(crate) use door::*;
pub(crate) use messages::*;
#[cfg(target_os = "linux")]
pub(crate) use notes::{leave_note, take_notes};
pub(crate) use streams::*;
