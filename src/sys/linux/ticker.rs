//! A timer that can be polled.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use super::checked;

/// A descriptor that becomes readable after each `period`. Reading eight bytes resets it.
pub(crate) fn ticker(period: Duration) -> io::Result<OwnedFd> {
    let period =
        libc::timespec { tv_sec: period.as_secs() as _, tv_nsec: period.subsec_nanos().into() };
    let ticks = libc::itimerspec { it_interval: period, it_value: period };
    let flags = libc::TFD_CLOEXEC | libc::TFD_NONBLOCK;
    // SAFETY: the new descriptor is ours alone, and the kernel only reads `ticks`.
    unsafe {
        let timer = OwnedFd::from_raw_fd(checked(libc::timerfd_create(
            libc::CLOCK_MONOTONIC,
            flags,
        ))? as i32);
        checked(libc::timerfd_settime(timer.as_raw_fd(), 0, &ticks, std::ptr::null_mut()))?;
        Ok(timer)
    }
}
