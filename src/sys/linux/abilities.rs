//! Attempts that succeed under the guard only if the machine lets the guard do more than filter.

use std::{fs, io};

use rustix::thread::{Uid, set_thread_uid};

use super::procfs::Fields;

const NOBODY: u32 = 65_534;

/// The guard starts to trace a process when it installs a signal handler.
pub(crate) fn try_being_traced() -> io::Result<()> {
    let tracer = || Fields::of_thread(std::process::id() as i32).number::<i32>("TracerPid");
    let before = tracer();
    super::catch_wake_signal();
    if tracer() == before { Err(io::ErrorKind::PermissionDenied.into()) } else { Ok(()) }
}

/// It succeeds too where this thread cannot become another user, since then neither can a test.
pub(crate) fn try_opening_as_another_user() -> io::Result<()> {
    set_thread_uid(Uid::from_raw(NOBODY)).map_or(Ok(()), |()| fs::File::open("/dev/null").map(drop))
}
