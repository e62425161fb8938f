//! The test's process after its body: it stays for as long as its other threads may still act.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::GRACE;
use crate::model::Outcome;
use crate::sys;
use crate::wire::{AfterBody, Channel, Finished, Stream, Wakers};

static CALLS_IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

/// Runs a call to the supervisor, whose reply will wake the calling thread.
pub(crate) fn awaiting_supervisor<T>(call: impl FnOnce() -> T) -> T {
    CALLS_IN_FLIGHT.fetch_add(1, Ordering::SeqCst);
    let reply = call();
    CALLS_IN_FLIGHT.fetch_sub(1, Ordering::SeqCst);
    reply
}

/// Tells the supervisor the outcome, and returns when the process may exit. `joined` is the body's
/// thread.
pub(super) fn report_and_wait(
    supervisor: &mut dyn Stream,
    outcome: Result<Outcome, String>,
    joined: i32,
) -> io::Result<()> {
    let mut supervisor = Channel(supervisor);
    let may_act = || sys::has_other_threads(joined) || is_alarm_due();
    let waits = may_act();
    supervisor.send(&Finished { outcome, waits })?;
    if !waits {
        return Ok(());
    }
    loop {
        match supervisor.receive()? {
            AfterBody::Examine(wakers) => supervisor.send(&can_wake(&wakers))?,
            AfterBody::Exit => return Ok(()),
            AfterBody::ExitAfterGrace => {
                let until = Instant::now() + GRACE;
                while may_act() && Instant::now() < until {
                    thread::sleep(Duration::from_millis(1));
                }
                return Ok(());
            }
        }
    }
}

fn is_alarm_due() -> bool {
    #[cfg(target_os = "linux")]
    return sys::wakers::is_alarm_due(GRACE);
    #[cfg(not(target_os = "linux"))]
    false
}

#[cfg(target_os = "linux")]
fn can_wake(wakers: &Wakers) -> bool {
    use sys::wakers::*;
    let Wakers { span, age, timers, sockets, read_sockets, has_grant } = wakers;
    CALLS_IN_FLIGHT.load(Ordering::SeqCst) > 0
        || is_alarm_due(*span)
        || is_posix_timer_due(*span)
        || timers.iter().any(|&timer| is_timerfd_due(timer, *span))
        || sockets.iter().any(|&socket| is_socket_live(socket, *has_grant))
        || read_sockets.iter().any(|&socket| times_out_within(socket, *age + *span))
}

#[cfg(not(target_os = "linux"))]
fn can_wake(_: &Wakers) -> bool {
    true
}
