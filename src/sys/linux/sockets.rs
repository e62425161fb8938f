//! The network device that a socket is bound to.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::checked;

const SO_BINDTOIFINDEX: i32 = 62;
const LENGTH: libc::socklen_t = size_of::<u32>() as libc::socklen_t;

/// The device's index, if the socket is bound to one.
pub(crate) fn bound_device(socket: BorrowedFd) -> io::Result<Option<u32>> {
    let (fd, mut index, mut length) = (socket.as_raw_fd(), 0u32, LENGTH);
    // SAFETY: the kernel writes at most `length` bytes into `index`.
    checked(unsafe {
        libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            SO_BINDTOIFINDEX,
            (&raw mut index).cast(),
            &mut length,
        )
    })?;
    Ok((index != 0).then_some(index))
}

pub(crate) fn bind_to_device(socket: BorrowedFd, index: u32) -> io::Result<()> {
    let fd = socket.as_raw_fd();
    // SAFETY: the kernel only reads `index`.
    checked(unsafe {
        libc::setsockopt(fd, libc::SOL_SOCKET, SO_BINDTOIFINDEX, (&raw const index).cast(), LENGTH)
    })
    .map(drop)
}
