//! The socket options that rustix lacks.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use super::checked;
use super::plain::Plain;

const SO_BINDTOIFINDEX: i32 = 62;

pub(super) fn option<T: Plain>(socket: RawFd, level: i32, name: i32) -> io::Result<T> {
    let (mut value, mut length) = (T::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes, and any bytes are a valid `T`.
    checked(unsafe {
        libc::getsockopt(socket, level, name, (&raw mut value).cast(), &mut length)
    })?;
    Ok(value)
}

/// The index of the network device that the socket is bound to.
pub(crate) fn bound_device(socket: BorrowedFd) -> io::Result<Option<u32>> {
    let index = option(socket.as_raw_fd(), libc::SOL_SOCKET, SO_BINDTOIFINDEX)?;
    Ok((index != 0).then_some(index))
}

pub(crate) fn bind_to_device(socket: BorrowedFd, index: u32) -> io::Result<()> {
    let (fd, length) = (socket.as_raw_fd(), size_of::<u32>() as libc::socklen_t);
    // SAFETY: the kernel only reads `index`.
    checked(unsafe {
        libc::setsockopt(fd, libc::SOL_SOCKET, SO_BINDTOIFINDEX, (&raw const index).cast(), length)
    })
    .map(drop)
}
