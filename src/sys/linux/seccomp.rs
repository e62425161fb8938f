//! Seccomp filters and their user notifications.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use super::plain::Plain;
use super::ptrace::ERESTARTSYS;
use super::{ThreadSignals, checked};

/// Filters this thread and all it starts, for good. The descriptor receives the trapped calls.
pub(crate) fn install_filter(program: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    rustix::thread::set_no_new_privs(true)?;
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Once a call has been received, only a fatal signal may interrupt it.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel copies the program, and the new descriptor is ours alone.
    unsafe {
        let fd = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        Ok(OwnedFd::from_raw_fd(checked(fd)? as i32))
    }
}

/// A system call that waits for an answer.
#[derive(Clone, Copy)]
pub(crate) struct Notification {
    id: u64,
    pub thread: i32,
    pub arch: u32,
    pub number: i64,
    pub args: [u64; 6],
}

pub(crate) enum Reply {
    /// The kernel carries the call out.
    Continue,
    Return(i64),
    Fail(i32),
    /// The call returns a copy of this descriptor.
    Descriptor {
        fd: OwnedFd,
        close_on_exec: bool,
    },
    /// The caller keeps waiting for another reply.
    Later,
}

impl Reply {
    pub fn error(error: impl Into<io::Error>) -> Self {
        Self::Fail(error.into().raw_os_error().unwrap_or(libc::EIO))
    }
}

pub(crate) struct Listener(OwnedFd);

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: the argument is a plain number. Kernels before 6.6 refuse it, and are only slower.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(fd)
    }

    fn request<T: Plain>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
        assert_eq!(request as usize >> 16 & 0x3fff, size_of::<T>(), "the size that it names");
        // SAFETY: the kernel uses as many bytes as the request names, and any are a valid `T`.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) })
    }

    /// `None` if the caller was interrupted or killed meanwhile.
    pub fn receive(&self) -> io::Result<Option<Notification>> {
        let mut raw = Plain::zeroed();
        match self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw).map(|_| raw) {
            Ok(libc::seccomp_notif { id, pid, data, .. }) => Ok(Some(Notification {
                id,
                thread: pid as i32,
                arch: data.arch,
                number: data.nr.into(),
                args: data.args,
            })),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the caller still waits, so that what was read under its id was really its own.
    pub fn is_waiting(&self, call: &Notification) -> bool {
        self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id }).is_ok()
    }

    /// Ends a call that is kept waiting if its thread has a signal, as the kernel would end its own
    /// wait. Says whether it did.
    pub fn yield_to_signal(&self, call: &Notification) -> bool {
        // Without a signal, the kernel would pass this error on to the program.
        let is_signalled = ThreadSignals::of(call.thread).is_some_and(|it| it.is_signalled);
        if is_signalled {
            self.reply(call, Reply::Fail(ERESTARTSYS));
        }
        is_signalled
    }

    /// Gives the caller a copy of `fd` without answering, and returns its number there.
    pub fn inject(
        &self,
        call: &Notification,
        fd: BorrowedFd,
        close_on_exec: bool,
    ) -> io::Result<i64> {
        self.inject_as(call, fd, None, close_on_exec)
    }

    /// As [`Self::inject`]. With a `number`, it takes the place of what the caller has open there.
    pub fn inject_as(
        &self,
        call: &Notification,
        fd: BorrowedFd,
        number: Option<i32>,
        close_on_exec: bool,
    ) -> io::Result<i64> {
        let mut request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: fd.as_raw_fd() as u32,
            newfd: number.unwrap_or(0) as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request).map(i64::from)
    }

    pub fn reply(&self, call: &Notification, reply: Reply) {
        let (val, errno, flags) = match reply {
            Reply::Later => return,
            Reply::Continue => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Reply::Return(value) => (value, 0, 0),
            Reply::Fail(errno) => (0, errno, 0),
            Reply::Descriptor { fd, close_on_exec } => {
                match self.inject(call, fd.as_fd(), close_on_exec) {
                    Ok(number) => (number, 0, 0),
                    Err(error) => (0, error.raw_os_error().unwrap_or(libc::EMFILE), 0),
                }
            }
        };
        let mut response = libc::seccomp_notif_resp { id: call.id, val, error: -errno, flags };
        // It fails only if the caller has been killed.
        let _ = self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
