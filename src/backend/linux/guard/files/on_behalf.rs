//! Calls that the supervisor makes in a test's place, where Landlock keeps the folder closed.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use crate::backend::linux::guard::Guard;
use crate::sys::procfs::Fields;
use crate::sys::{self, Notification, Reply};

/// The thread in whose place a call is made.
pub(super) struct Caller {
    umask: u32,
    user: u32,
    group: u32,
}

impl Caller {
    /// Runs `call` with the thread's own file permissions, which may be fewer than ours.
    pub fn act(thread: i32, call: impl FnOnce(&Self) -> rustix::io::Result<Reply>) -> Reply {
        let Some(caller) = Self::of(thread) else { return Reply::Fail(libc::ESRCH) };
        let result = if (caller.user, caller.group) == (geteuid().as_raw(), getegid().as_raw()) {
            call(&caller)
        } else {
            sys::as_file_user(caller.user, caller.group, || call(&caller))
        };
        result.unwrap_or_else(Reply::error)
    }

    fn of(thread: i32) -> Option<Self> {
        let status = Fields::of_thread(thread);
        let umask = u32::from_str_radix(status.get("Umask")?, 8).ok()?;
        Some(Self { umask, user: status.number("Uid")?, group: status.number("Gid")? })
    }

    fn masked(&self, mode: u32) -> Mode {
        Mode::from_bits_retain(mode & 0o7777 & !self.umask)
    }

    /// A file that it `creates` must be new, since a real one may have appeared after the ruling.
    pub fn open(
        &self,
        path: &Path,
        flags: i32,
        mode: u32,
        creates: bool,
    ) -> rustix::io::Result<OwnedFd> {
        let mut flags = OFlags::from_bits_retain(flags as u32) | OFlags::CLOEXEC | OFlags::NOCTTY;
        if creates && flags.contains(OFlags::CREATE) {
            flags |= OFlags::EXCL;
        }
        let file = rustix::fs::open(path, flags, self.masked(mode))?;
        if creates {
            // Our own umask has applied as well. Some file systems have no modes.
            let _ = rustix::fs::fchmod(&file, self.masked(mode));
        }
        Ok(file)
    }

    pub fn make_folder(&self, path: &Path, mode: u32) -> rustix::io::Result<()> {
        rustix::fs::mkdir(path, self.masked(mode))?;
        self.undo_own_umask(path, mode)
    }

    pub fn make_node(&self, path: &Path, mode: u32) -> rustix::io::Result<()> {
        let kind = match FileType::from_raw_mode(mode) {
            FileType::BlockDevice | FileType::CharacterDevice => return Err(Errno::PERM),
            FileType::Unknown if mode & libc::S_IFMT == 0 => FileType::RegularFile,
            kind => kind,
        };
        rustix::fs::mknodat(CWD, path, kind, self.masked(mode), 0)?;
        self.undo_own_umask(path, mode)
    }

    fn undo_own_umask(&self, path: &Path, mode: u32) -> rustix::io::Result<()> {
        let made = Mode::from_raw_mode(rustix::fs::lstat(path)?.st_mode);
        let wanted = made | self.masked(mode & 0o777);
        if made == wanted { Ok(()) } else { rustix::fs::chmod(path, wanted) }
    }
}

/// Opens a FIFO for writing without waiting. It fails with `ENXIO` while nobody reads.
pub(super) fn open_fifo(caller: &Caller, path: &Path, flags: i32) -> rustix::io::Result<OwnedFd> {
    let fifo = caller.open(path, (flags | libc::O_NONBLOCK) & !libc::O_CREAT, 0, false)?;
    rustix::io::ioctl_fionbio(&fifo, flags & libc::O_NONBLOCK != 0)?;
    Ok(fifo)
}

impl Guard<'_> {
    /// Answers `call` once the FIFO has a reader, or the caller has a signal.
    pub(super) fn open_fifo_later(
        &mut self,
        call: Notification,
        path: PathBuf,
        flags: i32,
    ) -> Reply {
        let close_on_exec = flags & libc::O_CLOEXEC != 0;
        self.retry_until(move |Guard { listener, .. }| {
            if !listener.is_waiting(&call) {
                return true;
            }
            let open = |caller: &Caller| {
                open_fifo(caller, &path, flags).map(|fd| Reply::Descriptor { fd, close_on_exec })
            };
            match Caller::act(call.thread, open) {
                Reply::Fail(libc::ENXIO) => return listener.yield_to_signal(&call),
                reply => listener.reply(&call, reply),
            }
            true
        });
        Reply::Later
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_to_be_new_is_never_overwritten() {
        let real = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&real, "real").unwrap();
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
        let opened = Caller::of(sys::thread_id()).unwrap().open(real.path(), flags, 0o666, true);
        assert_eq!(opened.err(), Some(Errno::EXIST));
        assert_eq!(std::fs::read(&real).unwrap(), b"real");
    }
}
