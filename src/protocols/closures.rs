//! Asks the test's process to run its closures.
//!
//! A thread in the test waits in [`Closures::next_question`], so the sinks never call out.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::{Condvar, Mutex, PoisonError};

use tokio::sync::oneshot;

use super::tasks::SETTLE_LIMIT;
use crate::lock;
use crate::model::Unmet;
use crate::wire::sinks::{Answer, Arrival, SinkReply};

#[derive(Default)]
pub(super) struct Closures {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    unasked: VecDeque<SinkReply>,
    unanswered: HashMap<u64, (usize, oneshot::Sender<Answer>)>,
    tickets: u64,
    answered: u64,
    /// The first panic of each closure.
    panics: Vec<(usize, Unmet)>,
    is_closed: bool,
}

impl Closures {
    /// Gives nothing if the test has ended.
    pub async fn ask(&self, closure: usize, about: Arrival) -> Option<Answer> {
        let (answer, answered) = oneshot::channel();
        {
            let mut queue = lock(&self.queue);
            if queue.is_closed {
                return None;
            }
            queue.tickets += 1;
            let ticket = queue.tickets;
            queue.unanswered.insert(ticket, (closure, answer));
            queue.unasked.push_back(SinkReply::Question { ticket, closure, about });
        }
        self.changed.notify_all();
        answered.await.ok()
    }

    pub fn next_question(&self) -> SinkReply {
        let is_idle = |queue: &mut Queue| queue.unasked.is_empty() && !queue.is_closed;
        let queue = self.changed.wait_while(lock(&self.queue), is_idle);
        let question = queue.unwrap_or_else(PoisonError::into_inner).unasked.pop_front();
        question.unwrap_or(SinkReply::Closed)
    }

    pub fn answer(&self, ticket: u64, answer: Answer) {
        let mut queue = lock(&self.queue);
        let Some((closure, asker)) = queue.unanswered.remove(&ticket) else { return };
        if let Answer::Panicked { message, declared_at } = &answer
            && queue.panics.iter().all(|(other, _)| *other != closure)
        {
            let unmet = Unmet {
                rule: format!("a closure that panicked with {message:?}"),
                wanted: "to return".into(),
                seen: 0,
                declared_at: declared_at.clone(),
            };
            queue.panics.push((closure, unmet));
        }
        let _ = asker.send(answer);
        queue.answered += 1;
        self.changed.notify_all();
    }

    /// How many answers have come so far.
    pub fn answered(&self) -> u64 {
        lock(&self.queue).answered
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.queue).unanswered.is_empty()
    }

    /// Whether every question was answered in time.
    pub fn wait_until_idle(&self) -> bool {
        let is_busy = |queue: &mut Queue| !queue.unanswered.is_empty();
        let waited = self.changed.wait_timeout_while(lock(&self.queue), SETTLE_LIMIT, is_busy);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    pub fn close(&self) {
        let mut queue = lock(&self.queue);
        queue.is_closed = true;
        queue.unasked.clear();
        queue.unanswered.clear();
        self.changed.notify_all();
    }

    pub fn panics(&self) -> Vec<Unmet> {
        mem::take(&mut lock(&self.queue).panics).into_iter().map(|(_, unmet)| unmet).collect()
    }
}
