//! The test's connection to its supervisor.

use crate::wire::sinks::{SinkCall, SinkReply};

/// Sends one call to the sinks, and waits for the reply.
pub(crate) fn ask(_call: SinkCall) -> SinkReply {
    SinkReply::Failed("this process has no supervisor".into())
}
