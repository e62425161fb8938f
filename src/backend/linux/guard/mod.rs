//! The kernel guard. A seccomp filter hands each risky call to the supervisor, which decides and
//! records it. Landlock stands behind that, so that a wrong decision still writes nothing.

mod calls;
mod confine;
mod files;
mod filter;
mod interrupts;
mod ipc;
mod net;
mod policy;
mod processes;
mod resolve;
mod retries;
mod trap;
#[cfg(feature = "tls")]
mod trust;
mod view;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use calls::Filter;
#[cfg(feature = "__servers")]
pub(super) use confine::restrict_writes;
pub(crate) use confine::{ConfineError, confine_guarded, confine_sealed};
pub(crate) use net::{Destinations, HANDOVER_FLAGS, Redirector};
pub(crate) use policy::{Policy, Scope};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::backend::interface::Launch;
use crate::config::{Part, switched_off};
use crate::model::{Action, Actor, Attempt, Effect, Touches};
use crate::sys::{Listener, Notification, Reply};

/// Watches one test, or one sealed process, and all it starts.
pub(crate) struct Guard<'a> {
    listener: &'a Listener,
    policy: Policy,
    launch: &'a Launch<'a>,
    touches: Arc<Touches>,
    family: processes::Family,
    files: files::Files,
    network: net::Network<'a>,
    ipc: ipc::Objects,
    interrupts: interrupts::Interrupts,
    retries: retries::Retries,
    /// Every filtered process has gone.
    hung_up: bool,
    /// How many calls have been answered.
    pub answered: u64,
}

impl<'a> Guard<'a> {
    /// `ancestor` is the process whose descendants count as the test's own.
    pub fn new(
        listener: &'a Listener,
        redirector: &'a mut Redirector,
        ancestor: i32,
        policy: Policy,
        launch: &'a Launch<'a>,
        touches: Arc<Touches>,
    ) -> Self {
        Self {
            listener,
            policy,
            launch,
            touches,
            family: processes::Family::new(ancestor),
            files: Default::default(),
            network: net::Network::new(redirector),
            ipc: Default::default(),
            interrupts: Default::default(),
            retries: Default::default(),
            hung_up: false,
            answered: 0,
        }
    }

    /// Names the process that reports call "the test", and leave out of other programs' ancestry.
    pub fn set_test_process(&mut self, pid: i32) {
        self.family.test = Some(pid);
    }

    /// Waits for one event, and handles it if it is the guard's. Says which of `others` can be read.
    pub fn step<const N: usize>(
        &mut self,
        others: [Option<BorrowedFd>; N],
        limit: Option<Duration>,
    ) -> io::Result<[bool; N]> {
        let watch = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut watched: Vec<_> = others.into_iter().flatten().map(watch).collect();
        if !self.hung_up {
            watched.push(watch(self.listener.as_fd()));
            self.network.watch(&mut watched);
        }
        let limit = self.retries.limit(limit).and_then(|limit| Timespec::try_from(limit).ok());
        match poll(&mut watched, limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut events = watched.iter().map(PollFd::revents);
        let ready = others.map(|fd| fd.is_some() && events.next().is_some_and(|it| !it.is_empty()));
        let Some(calls) = events.next() else { return Ok(ready) };
        let has_datagrams = events.any(|trap| !trap.is_empty());
        if calls.contains(PollFlags::IN) {
            self.answer_next()?;
        } else {
            self.hung_up = !calls.is_empty();
        }
        if has_datagrams || self.retries.are_due() {
            self.catch_up();
        }
        Ok(ready)
    }

    /// Handles what no trapped call announces: datagrams on connected sockets, and calls that wait.
    pub fn catch_up(&mut self) {
        self.retry_all();
        self.note_datagrams();
    }

    fn answer_next(&mut self) -> io::Result<()> {
        let Some(call) = self.listener.receive()? else { return Ok(()) };
        self.answered += 1;
        self.interrupts.note_received(call.thread);
        let reply = self.answer(&call).unwrap_or_else(|error| self.answer_failure(&call, error));
        self.listener.reply(&call, reply);
        Ok(())
    }

    /// A call that the guard could not examine is refused, and fails the test.
    fn answer_failure(&self, call: &Notification, error: io::Error) -> Reply {
        // These are the caller's own mistakes, which the kernel would answer alike.
        const BAD_ARGUMENTS: [i32; 5] =
            [libc::EFAULT, libc::EBADF, libc::ENAMETOOLONG, libc::ELOOP, libc::EINVAL];
        if view::OutOfSight::is(&error) {
            return Reply::Continue;
        }
        let is_bad_argument = error.raw_os_error().is_some_and(|it| BAD_ARGUMENTS.contains(&it));
        if !is_bad_argument && self.listener.is_waiting(call) {
            let cause =
                processes::why_hidden(call.thread, &error).unwrap_or_else(|| error.to_string());
            let what = format!("a system call that the guard could not examine: {cause}");
            self.record(call.thread, Attempt::Use, what, true);
        }
        Reply::error(error)
    }

    /// Refuses a call. That fails a guarded test; for a sealed one it is only listed.
    fn refuse(&self, thread: i32, attempt: Attempt, target: String, errno: i32) -> Reply {
        self.record(thread, attempt, target, !self.policy.is_sealed());
        Reply::Fail(errno)
    }

    fn record(&self, thread: i32, attempt: Attempt, target: String, fails: bool) {
        self.record_by(self.family.actor(thread), attempt, target, fails);
    }

    fn record_by(&self, by: Actor, attempt: Attempt, target: String, fails: bool) {
        if !switched_off(Part::Records) {
            self.launch.ledger.record(Effect {
                permitted: !fails,
                ..Effect::new(Action::Blocked { attempt, target }, by)
            });
        }
    }
}
