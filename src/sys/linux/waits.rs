//! What another process's thread waits for. Whatever is not understood here counts as work.

use std::os::fd::RawFd;
use std::time::Duration;

use super::Memory;
use super::procfs::{self, Fields};

/// A thread that sleeps in a call which only an event or a timeout ends.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub timeout: Timeout,
    /// The descriptor that it reads or accepts on, which may have a timeout of its own.
    pub reads: Option<RawFd>,
    /// How often it has left a processor. While that stays the same, it has not run.
    pub switches: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Timeout {
    Never,
    /// Counted from the start of the call. The kernel does not say when that was.
    After(Duration),
    /// A reading of this clock.
    At(libc::clockid_t, Duration),
}

impl Timeout {
    /// Whether it can expire within `span` from now, in a call that began at most `age` ago.
    pub fn can_expire(&self, span: Duration, age: Duration) -> bool {
        match *self {
            Self::Never => false,
            Self::After(length) => length <= age + span,
            Self::At(clock, time) => read_clock(clock).is_none_or(|now| time <= now + span),
        }
    }
}

fn read_clock(clock: libc::clockid_t) -> Option<Duration> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let is_known = [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME];
    // SAFETY: the kernel writes one `timespec`.
    (is_known.contains(&clock) && unsafe { libc::clock_gettime(clock, &mut now) } == 0)
        .then(|| Duration::new(now.tv_sec as u64, now.tv_nsec as u32))
}

/// Gives `None` for a thread that runs, is in any other call, or cannot be examined.
pub(crate) fn wait_of(thread: i32) -> Option<Wait> {
    let (number, arguments) = call_of(thread)?;
    let (timeout, reads) =
        decode(number, arguments, &|address| Memory(thread).words(address).ok())?;
    // Read last, so that it also shows a thread that was woken during the reads above.
    let status = Fields::of_thread(thread);
    let count = |name| status.number::<u64>(name);
    let switches = count("voluntary_ctxt_switches")? + count("nonvoluntary_ctxt_switches")?;
    (status.state()? == 'S').then_some(Wait { timeout, reads, switches })
}

/// Whether the thread runs, or waits only for a processor, a disk or its tracer.
pub(crate) fn is_runnable(thread: i32) -> bool {
    matches!(Fields::of_thread(thread).state(), Some('R' | 'D' | 't'))
}

/// The number and the arguments of the system call in which the thread sleeps.
pub(crate) fn call_of(thread: i32) -> Option<(i64, [u64; 6])> {
    parse_call(&procfs::read(thread, "syscall"))
}

fn parse_call(line: &str) -> Option<(i64, [u64; 6])> {
    let mut words = line.split_whitespace();
    let (number, mut arguments) = (words.next()?.parse().ok()?, [0; 6]);
    for argument in &mut arguments {
        *argument = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
    }
    Some((number, arguments))
}

/// `pair_at` reads the seconds and their fraction from the thread's memory.
fn decode(
    number: i64,
    arguments: [u64; 6],
    pair_at: &dyn Fn(u64) -> Option<[u64; 2]>,
) -> Option<(Timeout, Option<RawFd>)> {
    let stored = |index: usize, fraction: fn(u64) -> Duration, clock: Option<libc::clockid_t>| {
        if arguments[index] == 0 {
            return Some(Timeout::Never);
        }
        let [seconds, part] = pair_at(arguments[index])?;
        let time = Duration::from_secs(seconds).saturating_add(fraction(part));
        Some(clock.map_or(Timeout::After(time), |clock| Timeout::At(clock, time)))
    };
    let timespec = |index, clock| stored(index, Duration::from_nanos, clock);
    let milliseconds = |index: usize| match u64::try_from(arguments[index] as i32) {
        Ok(count) => Timeout::After(Duration::from_millis(count)),
        Err(_negative) => Timeout::Never,
    };
    let timeout = match number {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_accept
        | libc::SYS_accept4 => return Some((Timeout::Never, Some(arguments[0] as RawFd))),
        libc::SYS_futex => {
            let operation = arguments[1] as i32;
            let is_realtime = operation & libc::FUTEX_CLOCK_REALTIME != 0;
            let clock = if is_realtime { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
            match operation & libc::FUTEX_CMD_MASK {
                libc::FUTEX_WAIT => timespec(3, None)?,
                libc::FUTEX_WAIT_BITSET => timespec(3, Some(clock))?,
                _ => return None,
            }
        }
        libc::SYS_nanosleep => timespec(0, None)?,
        libc::SYS_clock_nanosleep => {
            let is_absolute = arguments[1] as i32 & libc::TIMER_ABSTIME != 0;
            timespec(2, is_absolute.then_some(arguments[0] as libc::clockid_t))?
        }
        libc::SYS_ppoll | libc::SYS_rt_sigtimedwait => timespec(2, None)?,
        libc::SYS_pselect6 => timespec(4, None)?,
        libc::SYS_epoll_pwait => milliseconds(3),
        libc::SYS_epoll_pwait2 => timespec(3, None)?,
        libc::SYS_rt_sigsuspend => Timeout::Never,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => milliseconds(2),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => stored(4, Duration::from_micros, None)?,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => milliseconds(3),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_pause => Timeout::Never,
        _ => return None,
    };
    Some((timeout, None))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_relative_timeout_may_have_begun_long_ago() {
        let (timeout, span) = (Timeout::After(Duration::from_secs(10)), Duration::from_secs(1));
        assert!(!timeout.can_expire(span, Duration::from_secs(8)));
        assert!(timeout.can_expire(span, Duration::from_secs(9)));
    }

    #[test]
    fn what_is_not_understood_is_no_wait() {
        assert_eq!(parse_call("running\n"), None);
        assert_eq!(parse_call("-1 0x7ffc0 0x7f120\n"), None);
        assert_eq!(decode(libc::SYS_wait4, [0; 6], &|_| None), None);
        assert_eq!(decode(libc::SYS_nanosleep, [8; 6], &|_| None), None);
        let on_unknown_clock = Timeout::At(libc::CLOCK_THREAD_CPUTIME_ID, Duration::MAX);
        assert!(on_unknown_clock.can_expire(Duration::ZERO, Duration::ZERO));
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn any_call_is_read_back_and_decoded_without_a_panic(
            number in 0..460i64,
            arguments: [u64; 6],
            pair: [u64; 2],
        ) {
            let words = arguments.map(|argument| format!("{argument:#x}")).join(" ");
            let line = format!("{number} {words} 0x7ffc0 0x7f120\n");
            prop_assert_eq!(parse_call(&line), Some((number, arguments)));
            if let Some((timeout, _)) = decode(number, arguments, &|_| Some(pair)) {
                timeout.can_expire(Duration::from_secs(1), Duration::from_secs(1));
            }
        }
    }
}
