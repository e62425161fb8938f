//! Keeps signals from failing trapped calls that would not fail unguarded.
//!
//! A trapped call sleeps until the guard receives it, and a signal ends that sleep. If the handler
//! lacks `SA_RESTART`, the call then fails with EINTR, even an `open` that could never block. A shell
//! takes that for an empty folder.
//!
//! So a process is traced from the moment it sets such a handler until it runs another program. The
//! tracer holds back a signal that breaks off a trapped call, which makes the kernel repeat the call.
//! Once the guard has received it, the signal is sent again. The call then runs with a signal pending,
//! as it would have unguarded: it fails only if it has to block.

mod thread;
mod tracer;

use std::collections::HashMap;
use std::ffi::CStr;
use std::io;
use std::time::{Duration, Instant};

use self::tracer::Tracer;
use super::Guard;
use super::calls::TracingCall;
use super::processes::in_our_namespace;
use crate::sys::{ERESTARTNOINTR, Memory, Notification, Reply, procfs};

/// How long a debugger waits for a thread to be released, and then has to attach to it.
const HANDOVER: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Interrupts {
    /// Started when it is first needed.
    tracer: Option<Tracer>,
    /// Threads that one of the test's own tracers has asked for, and when.
    yielded: HashMap<i32, Instant>,
    /// Calls that attach to a thread which is not released yet.
    attaching: Vec<(Notification, i32)>,
}

impl Interrupts {
    /// Shortens a wait while there are calls to look after.
    pub fn limit(&self, limit: Option<Duration>) -> Option<Duration> {
        if self.attaching.is_empty() { limit } else { Some(limit.unwrap_or(TICK).min(TICK)) }
    }

    /// The guard has received a call of this thread, so signals can no longer break it off.
    pub fn note_received(&self, thread: i32) {
        self.tracer.as_ref().inspect(|tracer| tracer.send_held_signals(thread));
    }

    fn is_traced(&self, thread: i32) -> bool {
        self.tracer.as_ref().is_some_and(|tracer| tracer.traces(thread))
    }

    fn is_yielded(&self, thread: i32) -> bool {
        self.yielded.get(&thread).is_some_and(|since| since.elapsed() < HANDOVER)
    }

    /// Says whether the thread is traced, and so has yet to stop and be released.
    fn yield_thread(&mut self, thread: i32) -> bool {
        self.yielded.retain(|_, since| since.elapsed() < HANDOVER);
        self.yielded.insert(thread, Instant::now());
        self.tracer.as_ref().is_some_and(|tracer| tracer.release(thread).is_ok())
    }
}

impl Guard<'_> {
    /// `None` if the call is answered later.
    pub(super) fn tracing_call(
        &mut self,
        notification: &Notification,
        call: TracingCall,
    ) -> Option<Reply> {
        let thread = notification.thread;
        match call {
            TracingCall::SetHandler { action } => {
                if !self.interrupts.is_traced(thread) && can_interrupt(thread, action) {
                    // Where ptrace is not permitted, the program runs all the same.
                    let _ = self.trace_process_of(thread);
                }
            }
            TracingCall::TraceMe => {
                // It is released on its way out of the call, and then makes the call again.
                if self.interrupts.yield_thread(thread) {
                    return Some(Reply::Fail(ERESTARTNOINTR));
                }
            }
            TracingCall::Attach { target } => {
                if let Some(refusal) = self.refuse_control(thread, target) {
                    return Some(refusal);
                }
                let target = in_our_namespace(thread, target, self.family.ancestor);
                let is_other_process = |&target: &i32| {
                    procfs::status(thread).is_some_and(|own| !procfs::has_thread(own.id, target))
                };
                if let Some(target) = target.filter(is_other_process)
                    && self.interrupts.yield_thread(target)
                {
                    // The target may need the guard's answers before it can stop.
                    self.interrupts.attaching.push((notification.clone(), target));
                    return None;
                }
            }
        }
        Some(Reply::Continue)
    }

    /// Lets each waiting tracer attach whose target has been released.
    pub(super) fn answer_attaching(&mut self) {
        for (call, target) in std::mem::take(&mut self.interrupts.attaching) {
            if self.interrupts.is_traced(target) && self.interrupts.is_yielded(target) {
                self.interrupts.attaching.push((call, target));
            } else {
                self.listener.reply(&call, Reply::Continue);
            }
        }
    }

    /// Has a trapped `execve` repeated with another path, since an answer cannot change arguments.
    /// On an error the call has not been answered.
    pub(super) fn restart_with_path(&mut self, call: &Notification, path: &CStr) -> io::Result<()> {
        self.tracer()?.redirect(call.thread, path.to_owned())?;
        self.listener.reply(call, Reply::Fail(ERESTARTNOINTR));
        Ok(())
    }

    /// All threads of a process share its handlers.
    fn trace_process_of(&mut self, thread: i32) -> io::Result<()> {
        let mut tried = std::collections::HashSet::new();
        // A thread that is not traced yet may start another meanwhile.
        loop {
            let mut threads = procfs::threads(thread);
            threads.retain(|&thread| {
                tried.insert(thread)
                    && !self.interrupts.is_traced(thread)
                    && !self.interrupts.is_yielded(thread)
            });
            if threads.is_empty() {
                return Ok(());
            }
            self.tracer()?.seize(threads)?;
        }
    }

    fn tracer(&mut self) -> io::Result<&Tracer> {
        let tracer = match self.interrupts.tracer.take() {
            Some(tracer) => tracer,
            None => Tracer::start(self.policy.is_sealed())?,
        };
        Ok(self.interrupts.tracer.insert(tracer))
    }
}

/// Whether the kernel's `struct sigaction` at this address has a handler without `SA_RESTART`.
fn can_interrupt(thread: i32, action: u64) -> bool {
    Memory(thread).words(action).is_ok_and(|[handler, flags]| {
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&(handler as usize))
            && flags & libc::SA_RESTART as u64 == 0
    })
}
