//! What reached one sink, kept in bounded memory for the test to look at.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;
use crate::wire::sinks::{Arrival, RuleId, Selection, SinkReply};

/// Past either limit, arrivals are still judged and recorded, but not kept.
const MOST_BYTES: usize = 256 << 20;
const MOST_ARRIVALS: usize = 50_000;

#[derive(Default)]
pub(in crate::protocols) struct History {
    kept: Mutex<Kept>,
    grown: Condvar,
}

#[derive(Default)]
struct Kept {
    /// Each with the rule that took it.
    arrivals: Vec<(Arrival, Option<RuleId>)>,
    size: usize,
    has_overflowed: bool,
    is_closed: bool,
}

impl History {
    pub fn add(&self, arrival: Arrival, rule: Option<RuleId>) {
        let mut kept = lock(&self.kept);
        if kept.is_closed {
            return;
        }
        kept.size = kept.size.saturating_add(size_of_arrival(&arrival));
        kept.has_overflowed |= kept.size > MOST_BYTES || kept.arrivals.len() >= MOST_ARRIVALS;
        if !kept.has_overflowed {
            kept.arrivals.push((arrival, rule));
        } else {
            // Listing fails from now on, so nothing need be kept.
            kept.arrivals = Vec::new();
        }
        self.grown.notify_all();
    }

    /// Lists the selected arrivals, once there are `count` of them or `limit` has passed.
    pub fn list(&self, among: &Selection, count: usize, limit: Duration) -> SinkReply {
        let (mut listed, mut looked_at) = (Vec::new(), 0);
        let waited = self.grown.wait_timeout_while(lock(&self.kept), limit, |kept| {
            let new = kept.arrivals.iter().skip(looked_at);
            listed.extend(new.filter(|(a, rule)| selects(among, a, *rule)).map(|(a, _)| a.clone()));
            looked_at = kept.arrivals.len();
            listed.len() < count && !kept.has_overflowed && !kept.is_closed
        });
        if waited.unwrap_or_else(PoisonError::into_inner).0.has_overflowed {
            let most = MOST_BYTES >> 20;
            return SinkReply::Failed(format!(
                "over {MOST_ARRIVALS} messages or {most} MB arrived, which is too much to list"
            ));
        }
        SinkReply::Seen(listed)
    }

    pub fn close(&self) {
        let mut kept = lock(&self.kept);
        (kept.arrivals, kept.is_closed) = (Vec::new(), true);
        self.grown.notify_all();
    }
}

fn selects(selection: &Selection, arrival: &Arrival, rule: Option<RuleId>) -> bool {
    let is_refused = matches!(arrival, Arrival::Message(message) if message.refused.is_some());
    match selection {
        Selection::Accepted => !is_refused,
        Selection::Refused => is_refused,
        Selection::TakenBy(wanted) => rule == Some(*wanted),
        Selection::Program(name) => {
            matches!(arrival, Arrival::Invocation(run) if run.name == *name)
        }
    }
}

/// Roughly the memory that it takes.
fn size_of_arrival(arrival: &Arrival) -> usize {
    const PER_STRING: usize = 48;
    let strings = |all: &[String]| all.iter().map(|one| one.len() + PER_STRING).sum::<usize>();
    let headers = |all: &[(String, String)]| {
        all.iter().map(|(name, value)| name.len() + value.len() + 2 * PER_STRING).sum::<usize>()
    };
    512 + match arrival {
        Arrival::Request(request) => {
            request.url.len() + headers(&request.headers) + request.body.len()
        }
        // It is kept both raw and decoded.
        Arrival::Message(mail) => {
            2 * mail.raw.len() + headers(&mail.headers) + strings(&mail.recipients)
        }
        Arrival::Invocation(run) => strings(&run.args) + run.stdin.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::sinks::ProgramRun;

    #[test]
    fn past_its_limit_it_refuses_to_list_and_keeps_nothing() {
        let history = History::default();
        let run = ProgramRun { name: "git".into(), args: Vec::new(), stdin: Default::default() };
        let add = || history.add(Arrival::Invocation(run.clone()), None);
        let list = || history.list(&Selection::Accepted, 0, Duration::ZERO);
        (0..MOST_ARRIVALS).for_each(|_| add());
        assert!(matches!(list(), SinkReply::Seen(all) if all.len() == MOST_ARRIVALS));
        add();
        assert!(matches!(list(), SinkReply::Failed(why) if why.contains("too much to list")));
        assert!(lock(&history.kept).arrivals.is_empty());
    }
}
