//! Connections to a local port that a stub may cover, but where the test may be about to serve.
//!
//! `expect("POST /charge")` covers `localhost:8081`. Yet a loop that waits for the test's own server
//! on that port must not be told that it is up. So the call waits while anything else in the test
//! is at work. If that ends with a `bind`, the port is the test's own.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use std::{fs, io, iter, mem};

use super::socket::{Socket, Transport};
use super::stream::Route;
use crate::backend::linux::guard::Guard;
use crate::model::Actor;
use crate::sys::{self, Notification, procfs};

const TICK: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_millis(1500);
/// A program that sleeps for longer than this is not on its way to serve.
const LONGEST_START: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Undecided {
    calls: Vec<Call>,
    /// Ticks while there are calls.
    pub timer: Option<OwnedFd>,
    /// A port is waited for only once.
    pub decided: HashMap<u16, Route>,
}

struct Call {
    notification: Notification,
    socket: Socket,
    destination: SocketAddr,
    by: Actor,
    since: Instant,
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
    let waits_for_child = || {
        let call = fs::read_to_string(format!("/proc/{thread}/syscall")).unwrap_or_default();
        let number = call.split(' ').next().and_then(|number| number.parse().ok());
        matches!(number, Some(libc::SYS_wait4 | libc::SYS_waitid))
    };
    match sys::waits::wait_of(thread) {
        Some(wait) => wait.timeout.can_expire(span, Duration::ZERO),
        None => !waits_for_child() && procfs::status(thread).is_some_and(|it| !it.is_zombie),
    }
}

impl Guard<'_> {
    pub(super) fn keep_waiting(
        &mut self,
        notification: &Notification,
        socket: Socket,
        destination: SocketAddr,
    ) -> io::Result<()> {
        let (by, undecided) = (self.family.actor(socket.thread), &mut self.network.undecided);
        if undecided.timer.is_none() {
            undecided.timer = Some(sys::ticker(TICK)?);
        }
        let (notification, since) = (notification.clone(), Instant::now());
        undecided.calls.push(Call {
            notification,
            socket,
            destination,
            by,
            since,
            was_quiet: false,
        });
        Ok(())
    }

    /// Answers the calls whose route has become clear.
    pub(super) fn look_at_undecided(&mut self) {
        let Some(timer) = &self.network.undecided.timer else { return };
        let has_ticked = rustix::io::read(timer, &mut [0; 8]).is_ok();
        let calls = mem::take(&mut self.network.undecided.calls);
        let callers = calls.iter().map(|call| call.socket.thread).collect();
        for mut call in calls {
            if !self.listener.is_waiting(&call.notification) {
                // Its process was ended, and the attempt counts all the same.
                self.record_unless_awaited(call.by, (Transport::Tcp, call.destination), true);
            } else if let Some(route) =
                has_ticked.then(|| self.route_by_now(&mut call, &callers)).flatten()
            {
                let reply = self.follow(route, call.socket, call.destination);
                self.listener.reply(&call.notification, reply);
            } else {
                self.network.undecided.calls.push(call);
            }
        }
        if self.network.undecided.calls.is_empty() {
            self.network.undecided.timer = None;
        }
    }

    fn route_by_now(&mut self, call: &mut Call, callers: &HashSet<i32>) -> Option<Route> {
        const REFUSE: Route = Route::Refuse { fails: true };
        let activity = self.activity_beside(call.socket.thread, callers);
        if let Some(route) = self.guarded_route(call.destination).unwrap_or(Some(REFUSE)) {
            return Some(route);
        }
        let was_quiet = mem::replace(&mut call.was_quiet, activity == Activity::Quiet);
        let is_late = call.since.elapsed() >= PATIENCE;
        let route = match activity {
            Activity::Quiet if was_quiet => Route::Sink,
            // Many tests have a thread that never rests, while a server may take long to start.
            Activity::Thread if is_late => Route::Sink,
            Activity::OtherProgram if is_late => REFUSE,
            _ => return None,
        };
        self.network.undecided.decided.insert(call.destination.port(), route);
        Some(route)
    }

    fn activity_beside(&self, caller: i32, callers: &HashSet<i32>) -> Activity {
        let lineage =
            iter::successors(procfs::status(caller), |child| procfs::status(child.parent));
        let lineage: HashSet<_> = lineage.map(|process| process.id).collect();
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
