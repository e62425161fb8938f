//! Forking, and tidying the descriptors of a fork.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::Pid;

use super::checked;
use super::procfs::has_thread;

/// Gives `None` in the child. Call it only while the process has one thread.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock is held in the child.
    checked(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32))
}

/// It is 0 for a group that lies outside this PID namespace, which rustix takes for impossible.
pub(crate) fn group_of(process: i32) -> io::Result<i32> {
    // SAFETY: it has no preconditions.
    checked(unsafe { libc::getpgid(process) }).map(|group| group as i32)
}

/// Runs `child` in a fork that has joined a process group, if given one, and closed one descriptor.
/// Call it only while the process has one thread.
pub(crate) fn fork_into(
    group: Option<Pid>,
    unwanted: RawFd,
    child: impl FnOnce(),
) -> io::Result<i32> {
    // SAFETY: with one thread no lock is held in the child, which never returns to the descriptor's owner.
    unsafe {
        let pid = libc::fork();
        if pid != 0 {
            return checked(pid).map(|_| pid);
        }
        if let Some(group) = group {
            libc::setpgid(0, group.as_raw_nonzero().get());
        }
        libc::close(unwanted);
        child();
        libc::_exit(1)
    }
}

pub(crate) fn thread_id() -> i32 {
    rustix::thread::gettid().as_raw_nonzero().get()
}

/// Beside the calling thread and one that it has `joined`, which the kernel may still list.
pub(crate) fn has_other_threads(joined: i32) -> bool {
    // The folder has a link for each thread, and two more. If it cannot be seen, there may be some.
    let Ok(tasks) = rustix::fs::stat(c"/proc/self/task") else { return true };
    let count = tasks.st_nlink - 2;
    // In this order, a thread that goes meanwhile cannot hide another.
    count > if has_thread(std::process::id() as i32, joined) { 2 } else { 1 }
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

/// Whether it is open and stays so across `execve`, as none that this program opens does.
pub(crate) fn is_inherited(fd: RawFd) -> bool {
    // SAFETY: it only reads the descriptor's flags.
    unsafe { libc::fcntl(fd, libc::F_GETFD) == 0 }
}

pub(crate) fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the original is left as it is, and the new descriptor is ours alone.
    unsafe {
        let copy = checked(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 0))?;
        Ok(OwnedFd::from_raw_fd(copy as RawFd))
    }
}

/// Makes an inherited descriptor's number stand for `file`.
pub(crate) fn replace_inherited(fd: RawFd, file: OwnedFd) -> io::Result<()> {
    if !is_inherited(fd) {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: nothing in this program owns an inherited descriptor.
    checked(unsafe { libc::dup2(file.as_raw_fd(), fd) }).map(drop)
}

/// The path that `execve` was given, before any link was followed.
pub(crate) fn executed_path() -> PathBuf {
    // SAFETY: the kernel always supplies this entry, as a C string that lives as long as we do.
    let path = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
    OsStr::from_bytes(path.to_bytes()).into()
}
