//! What the builders of stubs and expectations share.
//!
//! Each step is in force at once. A builder has no final call, and may stay bound to a variable.

use std::panic::Location;
use std::process;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::link::ask;
use crate::config::stubs::{Condition, Rule, Times};
use crate::wire::sinks::{
    Arrival, Invocation, Message, Request, RuleCall, RuleId, Selection, SinkCall, SinkReply,
};

/// The sink whose replies are of type `R`.
pub(super) type Sink<R> = fn(RuleCall<R>) -> SinkCall;

/// A rule that the supervisor holds.
#[derive(Debug)]
pub(super) struct Declared<R> {
    sink: Sink<R>,
    id: RuleId,
}

impl<R> Declared<R> {
    #[track_caller]
    pub fn new(sink: Sink<R>, rule: Rule<R>) -> Self {
        static DECLARED: AtomicU64 = AtomicU64::new(0);
        // A fork of the test counts on from the same number.
        let id = u64::from(process::id()) << 32 | DECLARED.fetch_add(1, Ordering::Relaxed);
        let declared = Self { sink, id };
        declared.send(RuleCall::Declare(id, rule));
        declared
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
        if let Some(pipe) = crate::backend::GIVEN.get().and_then(|given| given.notes)
            && crate::wire::leave_note(pipe, &call)
        {
            return;
        }
        tell(call);
    }
}

/// A request, mail or run of a program.
pub(super) trait Arrived: Sized + 'static {
    const PLURAL: &str;

    fn listing(among: Selection, count: usize, limit: Duration) -> SinkCall;

    fn of(arrival: Arrival) -> Option<Self>;

    #[track_caller]
    fn list(among: Selection) -> Vec<Self> {
        Self::wait_for(among, 0, Duration::ZERO)
    }

    #[track_caller]
    fn wait_for(among: Selection, count: usize, limit: Duration) -> Vec<Self> {
        let arrivals = match ask(Self::listing(among, count, limit)) {
            SinkReply::Seen(arrivals) => arrivals,
            other => refused(other),
        };
        let (seen, plural) = (arrivals.len(), Self::PLURAL);
        assert!(seen >= count, "only {seen} of {count} {plural} came within {limit:?}");
        arrivals.into_iter().filter_map(Self::of).collect()
    }
}

impl Arrived for Request {
    const PLURAL: &str = "requests";

    fn listing(among: Selection, count: usize, limit: Duration) -> SinkCall {
        SinkCall::Http(RuleCall::Seen { among, count, limit })
    }

    fn of(arrival: Arrival) -> Option<Self> {
        if let Arrival::Request(request) = arrival { Some(request) } else { None }
    }
}

impl Arrived for Message {
    const PLURAL: &str = "mails";

    fn listing(among: Selection, count: usize, limit: Duration) -> SinkCall {
        SinkCall::Mail(RuleCall::Seen { among, count, limit })
    }

    fn of(arrival: Arrival) -> Option<Self> {
        if let Arrival::Message(message) = arrival { Some(*message) } else { None }
    }
}

impl Arrived for Invocation {
    const PLURAL: &str = "calls";

    fn listing(among: Selection, count: usize, limit: Duration) -> SinkCall {
        SinkCall::Command(RuleCall::Seen { among, count, limit })
    }

    fn of(arrival: Arrival) -> Option<Self> {
        if let Arrival::Invocation(run) = arrival { Some(run) } else { None }
    }
}

#[track_caller]
pub(super) fn tell(call: SinkCall) {
    match ask(call) {
        SinkReply::Done => {}
        other => refused(other),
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
pub(super) fn valid<T>(checked: Result<T, String>) -> T {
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
