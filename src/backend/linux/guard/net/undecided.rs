//! Connections to a local port that a stub may cover, but where the test may be about to serve.
//!
//! `expect("POST /charge")` covers `localhost:8081`. Yet a loop that waits for the test's own server
//! on that port must not be told that it is up. So the call waits while anything else in the test
//! is at work. If that ends with a `bind`, the port is the test's own.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::socket::{Socket, Transport};
use super::stream::Decision;
use crate::backend::linux::guard::Guard;
use crate::sys::waits::{call_of, wait_of};
use crate::sys::{Notification, Reply, procfs};

const BETWEEN_LOOKS: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_millis(1500);
/// A program that sleeps for longer than this is not on its way to serve.
const LONGEST_START: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Undecided {
    /// The threads whose `connect` is kept waiting.
    callers: HashSet<i32>,
    /// A port is waited for only once.
    pub decided: HashMap<u16, Decision>,
}

struct Waiting {
    thread: i32,
    destination: SocketAddr,
    since: Instant,
    last_look: Instant,
    /// Threads wake each other, so one look at them all proves nothing.
    was_quiet: bool,
}

/// What else in the test is at work.
#[derive(PartialEq, Eq)]
enum Activity {
    Quiet,
    /// A thread of the caller's process, or of one that started it.
    Thread,
    OtherProgram,
}

/// Whether the thread runs, or will of its own accord within `span`.
fn is_at_work(thread: i32, span: Duration) -> bool {
    let waits_for_child =
        || matches!(call_of(thread), Some((libc::SYS_wait4 | libc::SYS_waitid, _)));
    match wait_of(thread) {
        Some(wait) => wait.timeout.can_expire(span, Duration::ZERO),
        None => !waits_for_child() && procfs::status(thread).is_some_and(|it| !it.is_zombie),
    }
}

impl Guard<'_> {
    /// A signal does not end this wait. Unguarded, a local `connect` would not block, and so would
    /// never fail with EINTR.
    pub(super) fn decide_later(
        &mut self,
        call: Notification,
        socket: Socket,
        destination: SocketAddr,
    ) -> Reply {
        let (thread, since, by) = (socket.thread, Instant::now(), self.family.actor(socket.thread));
        let mut waiting =
            Waiting { thread, destination, since, last_look: since, was_quiet: false };
        self.network.undecided.callers.insert(thread);
        self.retry_until(move |guard| {
            if !guard.listener.is_waiting(&call) {
                // Its process was ended, and the attempt counts all the same.
                guard.record_unless_awaited(by.clone(), (Transport::Tcp, destination), true);
            } else if let Some(decision) = guard.decide_by_now(&mut waiting) {
                let reply = guard.carry_out(decision, socket, destination);
                guard.listener.reply(&call, reply);
            } else {
                return false;
            }
            guard.network.undecided.callers.remove(&thread);
            true
        });
        Reply::Later
    }

    fn decide_by_now(&mut self, call: &mut Waiting) -> Option<Decision> {
        const REFUSE: Decision = Decision::Refuse { fails: true };
        if call.last_look.elapsed() < BETWEEN_LOOKS {
            return None;
        }
        call.last_look = Instant::now();
        let activity = self.activity_beside(call.thread);
        if let Some(decision) = self.decide_guarded(call.destination).unwrap_or(Some(REFUSE)) {
            return Some(decision);
        }
        let was_quiet = mem::replace(&mut call.was_quiet, activity == Activity::Quiet);
        let is_late = call.since.elapsed() >= PATIENCE;
        let decision = match activity {
            Activity::Quiet if was_quiet => Decision::Sink,
            // Many tests have a thread that never rests, while a server may take long to start.
            Activity::Thread if is_late => Decision::Sink,
            Activity::OtherProgram if is_late => REFUSE,
            _ => return None,
        };
        self.network.undecided.decided.insert(call.destination.port(), decision);
        Some(decision)
    }

    fn activity_beside(&self, caller: i32) -> Activity {
        let lineage: HashSet<_> = procfs::lineage(caller).map(|process| process.id).collect();
        let callers = &self.network.undecided.callers;
        let mut activity = Activity::Quiet;
        for process in procfs::descendants(self.family.ancestor) {
            let is_related = lineage.contains(&process);
            let span = if is_related { PATIENCE } else { LONGEST_START };
            let mut others =
                procfs::threads(process).into_iter().filter(|it| !callers.contains(it));
            match others.any(|thread| is_at_work(thread, span)) {
                true if is_related => activity = Activity::Thread,
                true => return Activity::OtherProgram,
                false => {}
            }
        }
        activity
    }
}
