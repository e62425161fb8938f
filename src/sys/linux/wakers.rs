//! The timers and sockets that can wake this process's threads. `/proc` does not show them, so a
//! process has to examine its own. Whatever cannot be examined counts as able to wake.

use std::mem::zeroed;
use std::os::fd::RawFd;
use std::time::Duration;

/// Whether `alarm` or `setitimer` will send a signal within `span`.
pub(crate) fn is_alarm_due(span: Duration) -> bool {
    // SAFETY: zero is a valid `itimerval`, and the kernel writes one.
    let timer = unsafe {
        let mut timer: libc::itimerval = zeroed();
        (libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut timer) == 0)
            .then_some(timer)
    };
    timer.is_none_or(|timer| is_within(of_timeval(timer.it_value), span))
}

/// Whether a timer from `timer_create` will expire within `span`.
pub(crate) fn is_posix_timer_due(span: Duration) -> bool {
    // The kernel numbers a process's timers in order, so a new one's id says how many there were.
    let mut count: libc::c_int = 0;
    // SAFETY: the kernel reads one event and writes one id. The timer is never armed.
    unsafe {
        let mut event: libc::sigevent = zeroed();
        event.sigev_notify = libc::SIGEV_NONE;
        let clock = libc::CLOCK_MONOTONIC;
        if libc::syscall(libc::SYS_timer_create, clock, &raw mut event, &raw mut count) != 0 {
            return true;
        }
        libc::syscall(libc::SYS_timer_delete, count);
    }
    // Those that have been deleted give an error.
    (0..count)
        .filter_map(|id| time_left(libc::SYS_timer_gettime, id))
        .any(|left| is_within(left, span))
}

pub(crate) fn is_timerfd_due(timer: RawFd, span: Duration) -> bool {
    time_left(libc::SYS_timerfd_gettime, timer).is_none_or(|left| is_within(left, span))
}

/// `call` is `timer_gettime` or `timerfd_gettime`.
fn time_left(call: libc::c_long, timer: libc::c_int) -> Option<Duration> {
    // SAFETY: zero is a valid `itimerspec`, and either call writes one.
    let setting = unsafe {
        let mut setting: libc::itimerspec = zeroed();
        (libc::syscall(call, timer, &raw mut setting) == 0).then_some(setting)
    };
    setting.map(|set| Duration::new(set.it_value.tv_sec as u64, set.it_value.tv_nsec as u32))
}

/// Whether a read of this socket gives up after `span` or less.
pub(crate) fn times_out_within(socket: RawFd, span: Duration) -> bool {
    // SAFETY: any bytes are a valid `timeval`.
    let limit = unsafe { option(socket, libc::SOL_SOCKET, libc::SO_RCVTIMEO) };
    limit.is_none_or(|limit| is_within(of_timeval(limit), span))
}

/// Whether data can still move on this socket while every thread and every sink is idle.
/// Only with `has_grant` can an internet socket lead to anything but those.
pub(crate) fn is_socket_live(socket: RawFd, has_grant: bool) -> bool {
    // SAFETY: any bytes are a valid integer.
    let [domain, kind] = [libc::SO_DOMAIN, libc::SO_TYPE]
        .map(|name| unsafe { option(socket, libc::SOL_SOCKET, name) });
    match domain {
        Some(libc::AF_INET | libc::AF_INET6) => {
            has_grant || (kind == Some(libc::SOCK_STREAM) && has_unsent_bytes(socket))
        }
        Some(libc::AF_UNIX) if has_named_peer(socket) => {
            // SAFETY: any bytes are a valid `ucred`.
            let peer =
                unsafe { option::<libc::ucred>(socket, libc::SOL_SOCKET, libc::SO_PEERCRED) };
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
    // SAFETY: any bytes are valid integers.
    let info = unsafe { option::<[u32; NOT_SENT + 1]>(socket, libc::SOL_TCP, libc::TCP_INFO) };
    info.is_none_or(|info| info[NOT_SENT] != 0)
}

fn has_named_peer(socket: RawFd) -> bool {
    let mut length = 0;
    // SAFETY: with room for no address, the kernel writes only its length.
    let is_connected = unsafe { libc::getpeername(socket, std::ptr::null_mut(), &mut length) } == 0;
    is_connected && length as usize > size_of::<libc::sa_family_t>()
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn option<T>(socket: RawFd, level: libc::c_int, name: libc::c_int) -> Option<T> {
    let mut length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, and the caller vouches for them.
    unsafe {
        let mut value: T = zeroed();
        let place = (&raw mut value).cast();
        (libc::getsockopt(socket, level, name, place, &mut length) == 0).then_some(value)
    }
}

fn of_timeval(time: libc::timeval) -> Duration {
    Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000)
}

/// To the kernel, a time of zero means that none is set.
fn is_within(time: Duration, span: Duration) -> bool {
    !time.is_zero() && time <= span
}
