//! The ordered record of one test's effects, in bounded memory.

use std::collections::HashMap;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::{Action, Actor, Effect};

/// Distinct effects past this many are counted, not kept.
const MOST_KEPT: usize = 10_000;

/// Effects in the order of their first occurrence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entries {
    pub kept: Vec<Effect>,
    /// How many more there were, none of them permitted.
    pub dropped: u64,
}

/// Shared by every witness of one test.
#[derive(Default)]
pub(crate) struct Ledger(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    test: Page,
    /// One page for each `capture` that is open, innermost last.
    captures: Vec<Page>,
}

#[derive(Default)]
struct Page {
    entries: Entries,
    permitted: usize,
    places: HashMap<(Action, Actor, bool), usize>,
}

impl Page {
    fn add(&mut self, effect: Effect) {
        let key = (effect.action.clone(), effect.by.clone(), effect.permitted);
        if let Some(&place) = self.places.get(&key) {
            let first = &mut self.entries.kept[place];
            first.times += effect.times;
            first.decoys.extend(effect.decoys);
            first.decoys.sort();
            first.decoys.dedup();
            return;
        }
        // Each sort has its own limit, so that permitted effects never crowd out a leak.
        let unpermitted = self.entries.kept.len() - self.permitted;
        match effect.permitted {
            true if self.permitted >= MOST_KEPT => return,
            true => self.permitted += 1,
            false if unpermitted >= MOST_KEPT => return self.entries.dropped += effect.times,
            false => {}
        }
        self.places.insert(key, self.entries.kept.len());
        self.entries.kept.push(effect);
    }
}

impl Ledger {
    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, effect: Effect) {
        let Pages { test, captures } = &mut *self.pages();
        captures.last_mut().unwrap_or(test).add(effect);
    }

    pub fn take(&self) -> Entries {
        mem::take(&mut self.pages().test).entries
    }
}
