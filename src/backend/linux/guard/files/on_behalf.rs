//! Calls that the supervisor makes in a test's place, where Landlock keeps the folder closed.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::resolve::Target;
use crate::sys::procfs::Fields;
use crate::sys::{self, Notification, Reply};

/// The flags of an `open`, and the mode for a file that it creates.
#[derive(Clone, Copy)]
pub(super) struct How {
    pub flags: i32,
    pub mode: u32,
}

impl How {
    pub fn has(self, flags: i32) -> bool {
        self.flags & flags == flags
    }
}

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
    pub fn open(&self, path: &Path, how: How, creates: bool) -> rustix::io::Result<OwnedFd> {
        let mut flags =
            OFlags::from_bits_retain(how.flags as u32) | OFlags::CLOEXEC | OFlags::NOCTTY;
        if creates && flags.contains(OFlags::CREATE) {
            flags |= OFlags::EXCL;
        }
        let file = rustix::fs::open(path, flags, self.masked(how.mode))?;
        if creates {
            // Our own umask has applied as well. Some file systems have no modes.
            let _ = rustix::fs::fchmod(&file, self.masked(how.mode));
        }
        Ok(file)
    }

    /// Opens the target for the caller. It does not wait for a FIFO's reader, but fails with `ENXIO`.
    pub fn open_target(&self, target: &Target, how: How, creates: bool) -> Result<Reply, Errno> {
        let fd = if target.kind == FileType::Fifo {
            let flags = (how.flags | libc::O_NONBLOCK) & !libc::O_CREAT;
            let fifo = self.open(&target.path, How { flags, mode: 0 }, false)?;
            rustix::io::ioctl_fionbio(&fifo, how.has(libc::O_NONBLOCK))?;
            fifo
        } else {
            self.open(&target.for_call(), how, creates || how.has(libc::O_TMPFILE))?
        };
        Ok(Reply::Descriptor { fd, close_on_exec: how.has(libc::O_CLOEXEC) })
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

impl Guard<'_> {
    /// Answers `call` once the FIFO has a reader, or the caller has a signal.
    pub(super) fn open_fifo_later(&mut self, call: Notification, fifo: Target, how: How) -> Reply {
        self.retry_until(move |Guard { listener, .. }| {
            if !listener.is_waiting(&call) {
                return true;
            }
            match Caller::act(call.thread, |caller| caller.open_target(&fifo, how, false)) {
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
        let how = How { flags: libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, mode: 0o666 };
        let opened = Caller::of(sys::thread_id()).unwrap().open(real.path(), how, true);
        assert_eq!(opened.err(), Some(Errno::EXIST));
        assert_eq!(std::fs::read(&real).unwrap(), b"real");
    }
}
