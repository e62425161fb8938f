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
use crate::config::stubs::{Condition, Rule, Times};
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
    #[track_caller]
    pub fn new(sink: Sink<R>, rule: Rule<R>) -> Self {
        let handle = Self::begin(sink);
        handle.declare(rule);
        handle
    }

    /// Starts a chain, whose rule may be declared later or never.
    #[track_caller]
    pub fn begin(sink: Sink<R>) -> Self {
        static BEGUN: AtomicU64 = AtomicU64::new(0);
        // The process id keeps a fork of the test from repeating a number.
        let id = u64::from(process::id()) << 32 | BEGUN.fetch_add(1, Ordering::Relaxed);
        let handle = Self { sink, id };
        handle.send(RuleCall::Begin(id, Some(thread_id())));
        handle
    }

    #[track_caller]
    pub fn declare(&self, rule: Rule<R>) {
        self.send(RuleCall::Declare(self.id, rule));
    }

    #[track_caller]
    pub fn narrow(&self, condition: Condition) {
        self.send(RuleCall::Narrow(self.id, condition));
    }

    #[track_caller]
    pub fn add_reply(&self, reply: R) {
        self.send(RuleCall::AddReply(self.id, reply));
    }

    #[track_caller]
    pub fn set_reply(&self, reply: R) {
        self.send(RuleCall::SetReply(self.id, reply));
    }

    #[track_caller]
    pub fn set_times(&self, times: Times) {
        self.send(RuleCall::SetTimes(self.id, valid(times.checked())));
    }

    pub fn selection(&self) -> Selection {
        Selection::TakenBy(self.id)
    }

    #[track_caller]
    fn send(&self, change: RuleCall<R>) {
        let call = (self.sink)(change);
        if !leave_note(&call) {
            self.tell(call);
        }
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
