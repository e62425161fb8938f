//! Runs the test's matchers and replies when a sink asks for them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Once};
use std::thread;

use super::link::ask;
use super::rule::{Arrived, caller};
use crate::config::stubs::{Check, Condition, Part};
use crate::lock;
use crate::wire::sinks::{Answer, Arrival, SinkCall, SinkReply};

struct Closure {
    run: Box<dyn Fn(Arrival) -> Option<Answer> + Send + Sync>,
    declared_at: String,
}

/// A process runs one test, so these are all that test's.
static CLOSURES: Mutex<Vec<Arc<Closure>>> = Mutex::new(Vec::new());

/// Gives the number by which a sink can ask for `closure`.
#[track_caller]
pub(super) fn register<T: Arrived>(
    closure: impl Fn(&T) -> Answer + Send + Sync + 'static,
) -> usize {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(|| drop(thread::spawn(listen)));
    let run = Box::new(move |about| Some(closure(&T::of(about)?)));
    let mut closures = lock(&CLOSURES);
    closures.push(Arc::new(Closure { run, declared_at: caller() }));
    closures.len() - 1
}

#[track_caller]
pub(super) fn condition<T: Arrived>(
    accepts: impl Fn(&T) -> bool + Send + Sync + 'static,
) -> Condition {
    let number = register(move |about| Answer::Matches(accepts(about)));
    Condition::new(Part::Whole, Check::Closure(number))
}

fn listen() {
    while let SinkReply::Question { ticket, closure, about } = ask(SinkCall::NextQuestion) {
        let closure = lock(&CLOSURES)[closure].clone();
        // A closure may wait for another request, which may need a closure in turn.
        thread::spawn(move || ask(SinkCall::Answer { ticket, answer: closure.answer(about) }));
    }
}

impl Closure {
    fn answer(&self, about: Arrival) -> Answer {
        match catch_unwind(AssertUnwindSafe(|| (self.run)(about))) {
            Ok(answer) => answer.unwrap_or(Answer::Matches(false)),
            Err(panic) => {
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                let message =
                    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                Answer::Panicked { message: message.into(), declared_at: self.declared_at.clone() }
            }
        }
    }
}
