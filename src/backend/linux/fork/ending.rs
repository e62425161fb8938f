//! The test's process after its body: it stays for as long as its other threads may still act.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::body::CALLS_IN_FLIGHT;
use crate::model::Outcome;
use crate::sys::wakers::*;
use crate::wire::{Channel, Finished, frame};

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

/// Where a test's process says how its body ended.
pub(super) struct Ending {
    supervisor: UnixStream,
    /// What most tests say. The worker encodes it, which saves each fork twenty page faults.
    usual: Vec<u8>,
}

impl Ending {
    pub fn new(supervisor: UnixStream) -> io::Result<Self> {
        let usual = frame(&Finished { outcome: Ok(Outcome::Returned), waits: false })?;
        Ok(Self { supervisor, usual })
    }

    /// Returns when the process may exit.
    pub fn report_and_wait(&self, finished: Finished) -> io::Result<()> {
        let mut supervisor = Channel(&self.supervisor);
        match finished {
            Finished { outcome: Ok(Outcome::Returned), waits: false } => {
                supervisor.0.write_all(&self.usual)?
            }
            _ => supervisor.send(&finished)?,
        }
        while finished.waits
            && let AfterBody::Examine(wakers) = supervisor.receive()?
        {
            supervisor.send(&can_wake(&wakers))?;
        }
        Ok(())
    }
}

fn can_wake(Wakers { span, age, timers, sockets, read_sockets, has_grant }: &Wakers) -> bool {
    CALLS_IN_FLIGHT.load(Ordering::SeqCst) > 0
        || is_alarm_due(*span)
        || is_posix_timer_due(*span)
        || timers.iter().any(|&timer| is_timerfd_due(timer, *span))
        || sockets.iter().any(|&socket| is_socket_live(socket, *has_grant))
        || read_sockets.iter().any(|&socket| times_out_within(socket, *age + *span))
}
