//! Asking a terminal about itself.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::checked;

/// The bytes of its `winsize`.
pub(crate) fn window_size(terminal: BorrowedFd) -> io::Result<[u8; size_of::<libc::winsize>()]> {
    let mut size = [0; size_of::<libc::winsize>()];
    // SAFETY: the kernel writes one `winsize`.
    checked(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, size.as_mut_ptr()) })?;
    Ok(size)
}
