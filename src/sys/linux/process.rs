//! This process, its threads and the descriptors that it inherited.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{ABS, AtFlags, statat};

use super::checked;
use super::procfs::has_thread;

/// It is 0 for a group outside this PID namespace. The same call in rustix would panic there.
pub(crate) fn group_of(process: i32) -> io::Result<i32> {
    // SAFETY: it has no preconditions.
    checked(unsafe { libc::getpgid(process) })
}

pub(crate) fn thread_id() -> i32 {
    // SAFETY: it has no preconditions. Old versions of glibc have no function for it.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// Leaves out the calling thread and one that it has `joined`, which the kernel may still list.
pub(crate) fn has_other_threads(joined: i32) -> bool {
    // Not `stat`, which is trapped in a workspace. If the folder cannot be seen, there may be some.
    let Ok(tasks) = statat(ABS, c"/proc/self/task", AtFlags::empty()) else { return true };
    // It has a link for each thread, and two more.
    let count = tasks.st_nlink - 2;
    // In this order, a thread that goes meanwhile cannot hide another.
    count > if has_thread(std::process::id() as i32, joined) { 2 } else { 1 }
}

/// Exits without the handlers that belong to the process this one was forked from.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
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
        Ok(OwnedFd::from_raw_fd(copy))
    }
}

/// The path that `execve` was given, before any link was followed.
pub(crate) fn executed_path() -> PathBuf {
    // SAFETY: the kernel always supplies this entry, as a C string that lives as long as we do.
    let path = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
    OsStr::from_bytes(path.to_bytes()).into()
}

/// In the second argument of `chdir`, which the kernel ignores. The filter lets such a call through.
pub(crate) const UNSEEN_CHDIR: u32 = 0xd71e_57cd;

/// For a worker, whose supervisor answers no calls while it waits for a test to start.
pub(crate) fn enter_unseen(folder: &Path) -> io::Result<()> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the kernel only reads the string.
    checked(unsafe { libc::syscall(libc::SYS_chdir, folder.as_ptr(), UNSEEN_CHDIR) }).map(drop)
}
