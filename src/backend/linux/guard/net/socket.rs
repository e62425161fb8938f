//! A caller's socket, and how the supervisor gets hold of it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use crate::backend::linux::guard::Guard;
use crate::sys::procfs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Transport {
    Tcp,
    Udp,
    UdpLite,
    /// A Unix or netlink socket, or no socket. The kernel refuses it any internet address.
    Local,
    /// The guard lets nobody make one, so it was inherited.
    Other,
}

/// What a thread has open under a number.
#[derive(Clone, Copy)]
pub(super) struct Socket {
    pub thread: i32,
    pub fd: i32,
    pub inode: u64,
    pub transport: Transport,
}

impl Socket {
    pub fn of(thread: i32, fd: i32) -> io::Result<Self> {
        let (inode, mut name) = (inode(thread, fd)?, [0; 64]);
        let path = format!("/proc/{thread}/fd/{fd}");
        let transport = match rustix::fs::getxattr(path, "system.sockprotoname", &mut name[..]) {
            Ok(length) => match &name[..length] {
                b"TCP\0" | b"TCPv6\0" => Transport::Tcp,
                b"UDP\0" | b"UDPv6\0" => Transport::Udp,
                b"UDP-Lite\0" | b"UDPLITEv6\0" => Transport::UdpLite,
                b"UNIX\0" | b"UNIX-STREAM\0" | b"NETLINK\0" => Transport::Local,
                _ => Transport::Other,
            },
            Err(Errno::NODATA | Errno::OPNOTSUPP) => Transport::Local,
            Err(Errno::NOENT) => return Err(Errno::BADF.into()),
            Err(error) => return Err(error.into()),
        };
        Ok(Self { thread, fd, inode, transport })
    }

    fn duplicate(self) -> rustix::io::Result<OwnedFd> {
        let open = |id, flags| pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, flags);
        // Before Linux 6.9 only a whole process has a pidfd.
        let owner =
            open(self.thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)).or_else(|_| {
                open(procfs::status(self.thread).ok_or(Errno::SRCH)?.id, PidfdFlags::empty())
            })?;
        let copy = pidfd_getfd(owner, self.fd, PidfdGetfdFlags::empty())?;
        // Another thread may have closed it, and opened something else.
        if rustix::fs::fstat(&copy)?.st_ino == self.inode { Ok(copy) } else { Err(Errno::BADF) }
    }
}

/// The inode of whatever the thread has open under this number.
pub(super) fn inode(thread: i32, fd: i32) -> io::Result<u64> {
    match rustix::fs::stat(format!("/proc/{thread}/fd/{fd}")) {
        Err(Errno::NOENT) => Err(Errno::BADF.into()),
        status => Ok(status?.st_ino),
    }
}

pub(super) fn local_address(socket: impl AsFd) -> io::Result<SocketAddr> {
    Ok(rustix::net::getsockname(socket)?.try_into()?)
}

/// Whether `pidfd_getfd` works here. Docker's default profile denies it.
pub(super) fn can_borrow() -> bool {
    use std::os::fd::AsRawFd;
    static CAN_BORROW: OnceLock<bool> = OnceLock::new();
    *CAN_BORROW.get_or_init(|| {
        pidfd_open(getpid(), PidfdFlags::empty())
            .and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty()))
            .is_ok()
    })
}

impl Guard<'_> {
    /// A descriptor for the caller's socket. Drop it soon: while it lives, the socket stays in its
    /// epoll sets and keeps its port, even if the caller closes it.
    pub(super) fn borrow(&self, socket: Socket) -> Option<OwnedFd> {
        match can_borrow() {
            true => socket.duplicate().ok(),
            false => self.network.held.get(socket.inode)?.try_clone().ok(),
        }
    }
}
