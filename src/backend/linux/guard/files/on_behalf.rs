//! Calls that the supervisor makes in a test's place, where Landlock keeps the folder closed.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use crate::sys::{self, Listener, Notification, Reply};

/// The thread in whose place a call is made.
pub(super) struct Caller {
    umask: u32,
    user: u32,
    group: u32,
}

impl Caller {
    /// Runs `call` with the thread's own right to files, which may be less than ours.
    pub fn act(thread: i32, call: impl FnOnce(&Self) -> rustix::io::Result<Reply>) -> Reply {
        let Some(caller) = Self::of(thread) else { return Reply::Fail(libc::ESRCH) };
        let result = if (caller.user, caller.group) == (geteuid().as_raw(), getegid().as_raw()) {
            call(&caller)
        } else {
            sys::as_file_user(caller.user, caller.group, || call(&caller))
        };
        result.unwrap_or_else(|error| Reply::Fail(error.raw_os_error()))
    }

    fn of(thread: i32) -> Option<Self> {
        let status = fs::read(format!("/proc/{thread}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        // The last of the four ids is the one for files.
        let last = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().last())
        };
        Some(Self {
            umask: u32::from_str_radix(last("Umask:")?, 8).ok()?,
            user: last("Uid:")?.parse().ok()?,
            group: last("Gid:")?.parse().ok()?,
        })
    }

    fn masked(&self, mode: u32) -> Mode {
        Mode::from_bits_retain(mode & 0o7777 & !self.umask)
    }

    pub fn open(
        &self,
        path: &Path,
        flags: i32,
        mode: u32,
        creates: bool,
    ) -> rustix::io::Result<OwnedFd> {
        let flags = OFlags::from_bits_retain(flags as u32) | OFlags::CLOEXEC | OFlags::NOCTTY;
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

/// Answers `call` from another thread, once the FIFO has a reader.
pub(super) fn open_fifo_later(
    listener: &Listener,
    call: &Notification,
    path: PathBuf,
    flags: i32,
) -> io::Result<()> {
    let (listener, call) = (Listener::new(listener.as_fd().try_clone_to_owned()?), call.clone());
    let close_on_exec = flags & libc::O_CLOEXEC != 0;
    // An `open` that waits by itself could not be ended if the caller is killed.
    let wait = move || {
        while listener.is_waiting(&call) {
            let open = |caller: &Caller| {
                open_fifo(caller, &path, flags).map(|fd| Reply::Descriptor { fd, close_on_exec })
            };
            match Caller::act(call.thread, open) {
                Reply::Fail(libc::ENXIO) if listener.yield_to_signal(&call) => return,
                Reply::Fail(libc::ENXIO) => thread::sleep(Duration::from_millis(2)),
                reply => return listener.reply(&call, reply),
            }
        }
    };
    thread::Builder::new().spawn(wait).map(drop)
}
