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

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::io;
use std::time::{Duration, Instant};

use self::tracer::Tracer;
use super::Guard;
use super::calls::Filter;
use super::processes::in_our_namespace;
use crate::config::{Part, switched_off};
use crate::sys::{ERESTARTNOINTR, Memory, Notification, Reply, procfs};

/// How long a debugger waits for a thread to be released, and then has to attach to it.
const HANDOVER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Interrupts {
    /// Started when it is first needed.
    tracer: Option<Tracer>,
    /// Threads that one of the test's own tracers has asked for, and when.
    yielded: HashMap<i32, Instant>,
}

impl Interrupts {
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
    pub(super) fn set_handler(&mut self, thread: i32, action: u64) -> Reply {
        if !self.interrupts.is_traced(thread) && can_interrupt(thread, action) {
            // Where ptrace is not permitted, the program runs all the same.
            let _ = self.trace_process_of(thread);
        }
        Reply::Continue
    }

    /// A thread that we trace is released on its way out of this call, and then makes it again.
    pub(super) fn trace_me(&mut self, thread: i32) -> Reply {
        match self.interrupts.yield_thread(thread) {
            true => Reply::Fail(ERESTARTNOINTR),
            false => Reply::Continue,
        }
    }

    /// One of the test's own tracers asks for a thread.
    pub(super) fn attach(&mut self, call: &Notification, target: i32) -> Reply {
        let (call, thread) = (*call, call.thread);
        if !self.policy.is_sealed()
            && !switched_off(Part::Processes)
            && let refusal @ Reply::Fail(_) = self.control(thread, target)
        {
            return refusal;
        }
        let target = in_our_namespace(thread, target, self.family.ancestor).filter(|&target| {
            procfs::status(thread).is_some_and(|own| !procfs::has_thread(own.id, target))
        });
        let Some(target) = target.filter(|&target| self.interrupts.yield_thread(target)) else {
            return Reply::Continue;
        };
        // The target may need the guard's answers before it can stop and be released.
        self.retry_until(move |guard| {
            let waits = guard.interrupts.is_traced(target) && guard.interrupts.is_yielded(target);
            if !waits {
                guard.listener.reply(&call, Reply::Continue);
            }
            !waits
        });
        Reply::Later
    }

    /// Has a trapped `execve` repeated with another path, since a reply cannot change arguments.
    pub(super) fn restart_with_path(&mut self, thread: i32, path: CString) -> io::Result<Reply> {
        self.tracer()?.redirect(thread, path)?;
        Ok(Reply::Fail(ERESTARTNOINTR))
    }

    /// All threads of a process share its handlers.
    fn trace_process_of(&mut self, thread: i32) -> io::Result<()> {
        let mut tried = HashSet::new();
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
            None => Tracer::start(Filter::of(&self.launch.enclosure))?,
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
