//! Work that must wait for something that no descriptor announces, such as a FIFO's reader.
//!
//! The guard never blocks, since the test may need other answers before it can get there.

use std::mem;
use std::time::{Duration, Instant};

use super::Guard;

const INTERVAL: Duration = Duration::from_millis(2);

/// Says whether it is done.
type Retry = Box<dyn FnMut(&mut Guard) -> bool>;

#[derive(Default)]
pub(super) struct Retries {
    pending: Vec<Retry>,
    last_round: Option<Instant>,
}

impl Retries {
    /// Shortens a wait while there is work to try again.
    pub fn limit(&self, limit: Option<Duration>) -> Option<Duration> {
        if self.pending.is_empty() { limit } else { Some(limit.unwrap_or(INTERVAL).min(INTERVAL)) }
    }

    pub fn are_due(&self) -> bool {
        !self.pending.is_empty() && self.last_round.is_none_or(|last| last.elapsed() >= INTERVAL)
    }
}

impl Guard<'_> {
    /// Calls `is_done` every few milliseconds until it returns true.
    pub(super) fn retry_until(&mut self, is_done: impl FnMut(&mut Guard) -> bool + 'static) {
        self.retries.pending.push(Box::new(is_done));
    }

    pub(super) fn retry_all(&mut self) {
        let mut pending = mem::take(&mut self.retries.pending);
        pending.retain_mut(|is_done| !is_done(self));
        self.retries.pending.append(&mut pending);
        self.retries.last_round = Some(Instant::now());
    }
}
