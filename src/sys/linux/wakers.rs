//! The timers and sockets that can wake this process's threads. `/proc` does not show them, so a
//! process has to examine its own. Whatever cannot be examined counts as able to wake.

use std::os::fd::RawFd;
use std::time::Duration;

use super::plain::Plain;
use super::sockets::option;

/// Whether `alarm` or `setitimer` will send a signal within `span`.
pub(crate) fn is_alarm_due(span: Duration) -> bool {
    Timer::Alarm.time_left().is_none_or(|left| is_within(left, span))
}

/// Whether a timer from `timer_create` will expire within `span`.
pub(crate) fn is_posix_timer_due(span: Duration) -> bool {
    // The kernel numbers a process's timers in order, so a new one's id says how many there were.
    let mut count: libc::c_int = 0;
    let mut event = libc::sigevent::zeroed();
    event.sigev_notify = libc::SIGEV_NONE;
    // SAFETY: the kernel reads one event and writes one id. The timer is never armed.
    unsafe {
        let clock = libc::CLOCK_MONOTONIC;
        if libc::syscall(libc::SYS_timer_create, clock, &raw mut event, &raw mut count) != 0 {
            return true;
        }
        libc::syscall(libc::SYS_timer_delete, count);
    }
    // Those that have been deleted give an error.
    (0..count).filter_map(|id| Timer::Posix(id).time_left()).any(|left| is_within(left, span))
}

pub(crate) fn is_timerfd_due(timer: RawFd, span: Duration) -> bool {
    Timer::Descriptor(timer).time_left().is_none_or(|left| is_within(left, span))
}

enum Timer {
    Alarm,
    Posix(i32),
    Descriptor(RawFd),
}

impl Timer {
    fn time_left(self) -> Option<Duration> {
        let (call, id, nanoseconds) = match self {
            Self::Alarm => (libc::SYS_getitimer, libc::ITIMER_REAL, 1_000),
            Self::Posix(id) => (libc::SYS_timer_gettime, id, 1),
            Self::Descriptor(fd) => (libc::SYS_timerfd_gettime, fd, 1),
        };
        let mut times = [[0u64; 2]; 2];
        // SAFETY: each call writes the interval and the time left, as seconds and their fraction.
        let is_known = unsafe { libc::syscall(call, id, &raw mut times) } == 0;
        let [_, [seconds, fraction]] = times;
        is_known.then(|| Duration::new(seconds, fraction as u32 * nanoseconds))
    }
}

/// Whether a read of this socket gives up after `span` or less.
pub(crate) fn times_out_within(socket: RawFd, span: Duration) -> bool {
    let limit = option::<libc::timeval>(socket, libc::SOL_SOCKET, libc::SO_RCVTIMEO).ok();
    limit.is_none_or(|it| {
        is_within(Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1_000), span)
    })
}

/// Whether data can still move on this socket while every thread and every sink is idle.
/// Without a grant, an internet socket can lead only to a sink or to the test itself.
pub(crate) fn is_socket_live(socket: RawFd, has_grant: bool) -> bool {
    let [domain, kind] =
        [libc::SO_DOMAIN, libc::SO_TYPE].map(|name| option(socket, libc::SOL_SOCKET, name).ok());
    match domain {
        Some(libc::AF_INET | libc::AF_INET6) => {
            has_grant || (kind == Some(libc::SOCK_STREAM) && has_unsent_bytes(socket))
        }
        Some(libc::AF_UNIX) if has_named_peer(socket) => {
            let peer = option::<libc::ucred>(socket, libc::SOL_SOCKET, libc::SO_PEERCRED).ok();
            peer.is_none_or(|peer| peer.pid as u32 != std::process::id())
        }
        Some(libc::AF_UNIX) => false,
        _ => true,
    }
}

/// TCP holds a small write back until the one before it is acknowledged, which can take 40 ms.
fn has_unsent_bytes(socket: RawFd) -> bool {
    /// Where `tcpi_notsent_bytes` lies in `tcp_info`. The `ioctl` for it would be a trapped call.
    const NOT_SENT: usize = 36;
    let info = option::<[u32; NOT_SENT + 1]>(socket, libc::SOL_TCP, libc::TCP_INFO).ok();
    info.is_none_or(|info| info[NOT_SENT] != 0)
}

fn has_named_peer(socket: RawFd) -> bool {
    let mut length = 0;
    // SAFETY: with room for no address, the kernel writes only its length.
    let is_connected = unsafe { libc::getpeername(socket, std::ptr::null_mut(), &mut length) } == 0;
    is_connected && length as usize > size_of::<libc::sa_family_t>()
}

/// To the kernel, a time of zero means that none is set.
fn is_within(time: Duration, span: Duration) -> bool {
    !time.is_zero() && time <= span
}
