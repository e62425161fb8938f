//! The ordered record of one test's effects, in bounded memory.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::{Action, Actor, Effect};
use crate::lock;

/// Distinct effects past this many are counted, not kept.
const MOST_KEPT: usize = 10_000;

/// Effects in the order of their first occurrence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entries {
    pub kept: Vec<Effect>,
    /// How many more there were, none of them permitted.
    pub dropped: u64,
    pub grants_used: BTreeSet<GrantUse>,
}

/// A grant that was used. The guard does not see what happened behind it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum GrantUse {
    /// The granted path, as reports show it.
    Write(String),
    /// The granted `host:port`, or the granted socket's path.
    Connect(String),
}

impl GrantUse {
    /// The key is that of `[[grant]]`.
    pub fn key_and_target(&self) -> (&'static str, &str) {
        match self {
            Self::Write(path) => ("write", path),
            Self::Connect(endpoint) => ("connect", endpoint),
        }
    }
}

/// Shared by every witness of one test.
#[derive(Default)]
pub(crate) struct Ledger(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    test: Page,
    /// One page for each `capture` that is open, innermost last.
    captures: Vec<Page>,
    grants_used: BTreeSet<GrantUse>,
}

#[derive(Default)]
struct Page {
    kept: Vec<(u64, Effect)>,
    dropped: u64,
    permitted: usize,
    places: HashMap<(Action, Actor, bool), usize>,
}

impl Page {
    fn add(&mut self, order: u64, effect: Effect) {
        let key = (effect.action.clone(), effect.by.clone(), effect.permitted);
        if let Some(&place) = self.places.get(&key) {
            let first = &mut self.kept[place].1;
            first.times += effect.times;
            first.decoys.extend(effect.decoys);
            first.decoys.sort();
            first.decoys.dedup();
            return;
        }
        // Each sort has its own limit, so that permitted effects never crowd out a leak.
        let unpermitted = self.kept.len() - self.permitted;
        match effect.permitted {
            true if self.permitted >= MOST_KEPT => return,
            true => self.permitted += 1,
            false if unpermitted >= MOST_KEPT => return self.dropped += effect.times,
            false => {}
        }
        self.places.insert(key, self.kept.len());
        self.kept.push((order, effect));
    }

    fn into_entries(mut self) -> Entries {
        self.kept.sort_by_key(|&(order, _)| order);
        Entries {
            kept: self.kept.into_iter().map(|(_, effect)| effect).collect(),
            dropped: self.dropped,
            grants_used: BTreeSet::new(),
        }
    }
}

impl Pages {
    fn current(&mut self) -> &mut Page {
        self.captures.last_mut().unwrap_or(&mut self.test)
    }
}

impl Ledger {
    /// A place in the order of events, for an effect that is recorded later.
    pub fn now() -> u64 {
        static CLOCK: AtomicU64 = AtomicU64::new(0);
        CLOCK.fetch_add(1, Ordering::Relaxed)
    }

    pub fn record(&self, effect: Effect) {
        self.record_at(Self::now(), effect);
    }

    pub fn record_at(&self, order: u64, effect: Effect) {
        lock(&self.0).current().add(order, effect);
    }

    pub fn note_grant_use(&self, used: GrantUse) {
        lock(&self.0).grants_used.insert(used);
    }

    /// Takes back every record of `action` that no finished capture has handed out.
    pub fn withdraw(&self, action: &Action) {
        let Pages { test, captures, .. } = &mut *lock(&self.0);
        for page in captures.iter_mut().chain([test]) {
            if page.kept.iter().any(|(_, effect)| effect.action == *action) {
                let old = mem::take(page);
                page.dropped = old.dropped;
                let others = old.kept.into_iter().filter(|(_, effect)| effect.action != *action);
                others.for_each(|(order, effect)| page.add(order, effect));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).test.kept.is_empty()
    }

    pub fn is_capturing(&self) -> bool {
        !lock(&self.0).captures.is_empty()
    }

    /// Counts effects that nothing permits, and that found no room elsewhere.
    pub fn count_dropped(&self, count: u64) {
        lock(&self.0).current().dropped += count;
    }

    /// Diverts effects until the matching [`Self::end_capture`].
    pub fn begin_capture(&self) {
        lock(&self.0).captures.push(Page::default());
    }

    pub fn end_capture(&self) -> Entries {
        lock(&self.0).captures.pop().unwrap_or_default().into_entries()
    }

    /// What a capture that never ended holds was handed to nobody, so it counts for the test.
    pub fn take(&self) -> Entries {
        let Pages { mut test, captures, grants_used } = mem::take(&mut *lock(&self.0));
        for page in captures {
            test.dropped += page.dropped;
            page.kept.into_iter().for_each(|(order, effect)| test.add(order, effect));
        }
        Entries { grants_used, ..test.into_entries() }
    }
}
