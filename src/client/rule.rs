//! What the builders of stubs and expectations share.
//!
//! Each step is sent at once, since a builder has no final call and may be kept in a variable. The
//! sink holds messages back until the chain of steps has ended.

use std::fmt::Display;
use std::panic::Location;
use std::process;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::link::ask;
use crate::backend::TEST_CONTEXT;
use crate::config::stubs::{Rule, Times};
use crate::sys::thread_id;
use crate::wire::sinks::{Arrival, RuleCall, RuleId, Selection, SinkCall, SinkReply};

/// The sink whose replies are of type `R`.
pub(super) type Sink<R> = fn(RuleCall<R>) -> SinkCall;

/// A rule that the supervisor holds.
#[derive(Debug)]
pub(super) struct RuleHandle<R> {
    sink: Sink<R>,
    id: RuleId,
}

impl<R> RuleHandle<R> {
    pub fn new(sink: Sink<R>, rule: Rule<R>) -> Self {
        let handle = Self::undeclared(sink);
        handle.declare(rule);
        handle
    }

    /// Its rule may be declared later or never.
    pub fn undeclared(sink: Sink<R>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        // The process id keeps a fork of the test from repeating a number.
        Self { sink, id: u64::from(process::id()) << 32 | MADE.fetch_add(1, Ordering::Relaxed) }
    }

    /// Starts a chain ahead of its rule.
    pub fn begin(&self) {
        self.change(RuleCall::Begin, Some(thread_id()));
    }

    pub fn declare(&self, rule: Rule<R>) {
        self.change(RuleCall::Declare, (thread_id(), rule));
    }

    /// Sends one step of the chain, such as `RuleCall::Narrow` with its condition.
    pub fn change<T>(&self, step: fn(RuleId, T) -> RuleCall<R>, value: T) {
        let call = (self.sink)(step(self.id, value));
        if !leave_note(&call) {
            self.tell(call);
        }
    }

    #[track_caller]
    pub fn set_times(&self, times: Times) {
        self.change(RuleCall::SetTimes, valid(times.checked()));
    }

    pub fn selection(&self) -> Selection {
        Selection::TakenBy(self.id)
    }

    /// Waits for the supervisor, which must not take that wait for the end of the chain.
    #[track_caller]
    pub fn tell(&self, call: SinkCall) {
        leave_note(&(self.sink)(RuleCall::Begin(self.id, None)));
        let reply = ask(call);
        leave_note(&(self.sink)(RuleCall::Begin(self.id, Some(thread_id()))));
        if !matches!(reply, SinkReply::Done) {
            refused(reply);
        }
    }
}

impl<R> Drop for RuleHandle<R> {
    fn drop(&mut self) {
        let call = (self.sink)(RuleCall::Finish(self.id));
        if !leave_note(&call) {
            // If this fails, the sink still sees that the changes have stopped.
            ask(call);
        }
    }
}

fn leave_note(call: &SinkCall) -> bool {
    TEST_CONTEXT
        .get()
        .and_then(|given| given.notes)
        .is_some_and(|pipe| crate::wire::leave_note(pipe, call))
}

/// A request, mail or run of a program.
pub(super) trait Arrived: Sized + 'static {
    /// The type of its rules' replies.
    type Reply;
    const SINK: Sink<Self::Reply>;
    const PLURAL: &str;

    fn of(arrival: Arrival) -> Option<Self>;

    #[track_caller]
    fn list(among: Selection) -> Vec<Self> {
        Self::wait_for(among, 0, Duration::ZERO)
    }

    #[track_caller]
    fn wait_for(among: Selection, count: usize, limit: Duration) -> Vec<Self> {
        let arrivals = match ask(Self::SINK(RuleCall::Seen { among, count, limit })) {
            SinkReply::Seen(arrivals) => arrivals,
            other => refused(other),
        };
        let (seen, plural) = (arrivals.len(), Self::PLURAL);
        assert!(seen >= count, "only {seen} of {count} {plural} came within {limit:?}");
        arrivals.into_iter().filter_map(Self::of).collect()
    }
}

#[track_caller]
pub(super) fn address(call: SinkCall) -> std::net::SocketAddr {
    match ask(call) {
        SinkReply::Address(address) => address,
        other => refused(other),
    }
}

#[track_caller]
fn refused(reply: SinkReply) -> ! {
    match reply {
        SinkReply::Failed(why) => panic!("{why}"),
        _ => panic!("the test is over, and its sinks are closed"),
    }
}

/// Fails the test at the line that wrote a bad value.
#[track_caller]
pub(super) fn valid<T>(checked: Result<T, impl Display>) -> T {
    match checked {
        Ok(value) => value,
        Err(problem) => panic!("{problem}"),
    }
}

/// The test's line, as `file:line`.
#[track_caller]
pub(super) fn caller() -> String {
    let location = Location::caller();
    format!("{}:{}", location.file(), location.line())
}
