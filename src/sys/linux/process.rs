//! Forking, and tidying the descriptors of a fork.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::Pid;

use super::checked;

/// Gives `None` in the child. Call it only while the process has one thread.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock is held in the child.
    checked(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32))
}

/// Exits without the handlers that belong to the process this one was forked from.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Closes every descriptor but the standard three and `keep`.
///
/// Only for a fork that never returns to the frames which own the others.
pub(crate) fn close_other_descriptors(keep: &mut [RawFd]) -> io::Result<()> {
    keep.sort_unstable();
    let mut first = 3;
    for next_kept in keep.iter().map(|&kept| kept as u32).chain([u32::MAX]) {
        if first < next_kept {
            // SAFETY: their owners never run again.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, next_kept - 1, 0) })?;
        }
        first = next_kept.saturating_add(1);
    }
    Ok(())
}

/// The path that `execve` was given, before any link was followed.
pub(crate) fn executed_path() -> PathBuf {
    // SAFETY: the kernel always supplies this entry, as a C string that lives as long as we do.
    let path = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
    OsStr::from_bytes(path.to_bytes()).into()
}
