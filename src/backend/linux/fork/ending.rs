//! The test's process after its body: it stays for as long as its other threads may still act.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::body::CALLS_IN_FLIGHT;
use crate::sys::wakers::*;
use crate::wire::{Channel, Finished};

/// To a test's process that waits.
#[derive(Serialize, Deserialize)]
pub(crate) enum AfterBody {
    /// Answered with a `bool`: whether anything can wake one of its threads in time.
    Examine(Wakers),
    Exit,
}

/// The descriptors of a test's process that only it can examine.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Wakers {
    /// What is left of the grace.
    pub span: Duration,
    /// How long ago a thread can have begun to wait.
    pub age: Duration,
    pub timers: Vec<i32>,
    pub sockets: Vec<i32>,
    /// The sockets on which a thread is blocked.
    pub read_sockets: Vec<i32>,
    /// A grant lets it connect to something real.
    pub has_grant: bool,
}

/// Tells the supervisor how the body ended, and returns when the process may exit.
pub(super) fn report_and_wait(supervisor: &UnixStream, finished: Finished) -> io::Result<()> {
    let mut supervisor = Channel(supervisor);
    supervisor.send(&finished)?;
    while finished.waits
        && let AfterBody::Examine(wakers) = supervisor.receive()?
    {
        supervisor.send(&can_wake(&wakers))?;
    }
    Ok(())
}

fn can_wake(Wakers { span, age, timers, sockets, read_sockets, has_grant }: &Wakers) -> bool {
    CALLS_IN_FLIGHT.load(Ordering::SeqCst) > 0
        || is_alarm_due(*span)
        || is_posix_timer_due(*span)
        || timers.iter().any(|&timer| is_timerfd_due(timer, *span))
        || sockets.iter().any(|&socket| is_socket_live(socket, *has_grant))
        || read_sockets.iter().any(|&socket| times_out_within(socket, *age + *span))
}
