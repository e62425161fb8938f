//! Starts a job, and tells what becomes of it.

mod body;
mod ending;
#[cfg(target_os = "linux")]
pub(crate) mod linux;

pub(crate) use body::{GIVEN, Given, PreparedBody};
pub(crate) use ending::awaiting_supervisor;

/// How long a process or a busy thread may outlive the body. git detaches one briefly.
pub(crate) const GRACE: std::time::Duration = std::time::Duration::from_millis(500);
