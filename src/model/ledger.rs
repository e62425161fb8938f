//! The ordered record of one test's effects, in bounded memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::{Action, Actor, Content, Effect, Room};
use crate::lock;

/// Distinct effects past this many are counted, not kept.
const MOST_KEPT: usize = 10_000;
/// Of an effect that is repeated, the content of this many times is kept.
const MOST_CONTENTS: usize = 20;

/// Effects in the order of their first occurrence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entries {
    #[serde(with = "with_content")]
    pub kept: Vec<Effect>,
    /// How many more there were, none of them permitted.
    pub dropped: u64,
    pub grants_used: BTreeSet<GrantUse>,
    pub reads: BTreeMap<Read, u64>,
}

impl Entries {
    /// Whether further permitted effects may have gone unrecorded.
    pub fn is_full(&self) -> bool {
        self.kept.iter().filter(|effect| effect.permitted).count() >= MOST_KEPT
    }
}

/// Something real that a grant let the guard read for the test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Read {
    /// A statement, to the source of this name.
    Query(String),
    /// A request, to this host.
    Fetch(String),
}

impl Read {
    /// The key of `[[grant]]`, its target, and what is counted.
    pub fn words(&self) -> (&'static str, &str, &'static str) {
        match self {
            Self::Query(source) => ("query", source, "statement"),
            Self::Fetch(host) => ("fetch", host, "request"),
        }
    }
}

/// Sends each effect's content beside it, since an effect leaves that out of its own form.
mod with_content {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Content, Effect};

    pub fn serialize<S: Serializer>(effects: &[Effect], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(effects.iter().map(|effect| (effect, &effect.content)))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<Effect>, D::Error> {
        let pairs = Vec::<(Effect, Vec<Content>)>::deserialize(from)?;
        Ok(pairs.into_iter().map(|(effect, content)| Effect { content, ..effect }).collect())
    }
}

/// A grant that was used. The guard does not see what happened behind it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum GrantUse {
    /// The granted path, as reports show it.
    Write(String),
    /// The granted `host:port`, or the granted socket's path.
    Connect(String),
    /// A `fetch` pattern whose method writes.
    Fetch(String),
}

impl GrantUse {
    /// The key is that of `[[grant]]`.
    pub fn key_and_target(&self) -> (&'static str, &str) {
        match self {
            Self::Write(path) => ("write", path),
            Self::Fetch(pattern) => ("fetch", pattern),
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
    /// Whether the job's report lists permitted effects too.
    shows_permitted: bool,
    /// For the content of leaks, and for that of permitted effects.
    rooms: [Room; 2],
    reads: BTreeMap<Read, u64>,
}

#[derive(Default)]
struct Page {
    kept: Vec<(u64, Effect)>,
    dropped: u64,
    permitted: usize,
    places: HashMap<(Action, Actor, bool), usize>,
}

impl Page {
    /// Gives the record that stands for the effect, unless it was only counted.
    fn add(&mut self, order: u64, effect: Effect) -> Option<&mut Effect> {
        let key = (effect.action.clone(), effect.by.clone(), effect.permitted);
        if let Some(&place) = self.places.get(&key) {
            let first = &mut self.kept[place].1;
            first.times += effect.times;
            first.decoys.extend(effect.decoys);
            first.decoys.sort();
            first.decoys.dedup();
            return Some(first);
        }
        // Each sort has its own limit, so that permitted effects never crowd out a leak.
        let unpermitted = self.kept.len() - self.permitted;
        match effect.permitted {
            true if self.permitted >= MOST_KEPT => return None,
            true => self.permitted += 1,
            false if unpermitted >= MOST_KEPT => {
                self.dropped += effect.times;
                return None;
            }
            false => {}
        }
        self.places.insert(key, self.kept.len());
        self.kept.push((order, effect));
        self.kept.last_mut().map(|(_, effect)| effect)
    }

    fn into_entries(mut self) -> Entries {
        self.kept.sort_by_key(|&(order, _)| order);
        Entries {
            kept: self.kept.into_iter().map(|(_, effect)| effect).collect(),
            dropped: self.dropped,
            ..Entries::default()
        }
    }
}

impl Pages {
    fn current(&mut self) -> &mut Page {
        self.captures.last_mut().unwrap_or(&mut self.test)
    }

    /// A capture hands its effects to the test, and not to a report.
    fn shows(&self, permitted: bool) -> bool {
        self.captures.is_empty() && (self.shows_permitted || !permitted)
    }
}

impl Ledger {
    pub fn new(shows_permitted: bool) -> Self {
        Self(Mutex::new(Pages { shows_permitted, ..Pages::default() }))
    }

    /// Whether a report would show the content of such an effect, if it happened now.
    pub fn shows(&self, permitted: bool) -> bool {
        lock(&self.0).shows(permitted)
    }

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

    /// `content` is called only if a report would show it, so a test that passes copies nothing.
    pub fn record_with(
        &self,
        order: u64,
        effect: Effect,
        content: impl FnOnce(Room) -> Option<Content>,
    ) {
        let pages = &mut *lock(&self.0);
        if !pages.shows(effect.permitted) {
            pages.current().add(order, effect);
            return;
        }
        let room = &mut pages.rooms[usize::from(effect.permitted)];
        let most = if room.is_used_up() { 1 } else { MOST_CONTENTS };
        if let Some(kept) = pages.test.add(order, effect).filter(|kept| kept.content.len() < most)
            && let Some(content) = content(*room)
        {
            content.before.iter().chain([&content.data]).for_each(|data| room.take(data));
            kept.content.push(content);
        }
    }

    pub fn note_grant_use(&self, used: GrantUse) {
        lock(&self.0).grants_used.insert(used);
    }

    pub fn note_read(&self, read: Read) {
        *lock(&self.0).reads.entry(read).or_default() += 1;
    }

    /// Takes back every record of `action` that no finished capture has handed out.
    pub fn withdraw(&self, action: &Action) {
        let Pages { test, captures, .. } = &mut *lock(&self.0);
        for page in captures.iter_mut().chain([test]) {
            if page.kept.iter().any(|(_, effect)| effect.action == *action) {
                let old = mem::take(page);
                page.dropped = old.dropped;
                let others = old.kept.into_iter().filter(|(_, effect)| effect.action != *action);
                others.for_each(|(order, effect)| _ = page.add(order, effect));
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
        let Pages { mut test, captures, grants_used, reads, .. } = mem::take(&mut *lock(&self.0));
        for page in captures {
            test.dropped += page.dropped;
            page.kept.into_iter().for_each(|(order, effect)| _ = test.add(order, effect));
        }
        Entries { grants_used, reads, ..test.into_entries() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_of(name: usize) -> Effect {
        Effect::new(Action::Command { name: name.to_string(), args: vec![] }, Actor::default())
    }

    #[test]
    fn a_million_effects_keep_a_bounded_amount_of_content() {
        let (ledger, input) = (Ledger::default(), vec![b'a'; 100_000]);
        for number in 0..1_000_000 {
            ledger.record_with(0, run_of(number % 20_000), |room| Content::sent(&input, room));
        }
        let Entries { kept, dropped, .. } = ledger.take();
        assert_eq!(kept.iter().map(|effect| effect.times).sum::<u64>() + dropped, 1_000_000);
        let size = |content: &Content| {
            size_of::<Content>() + content.data.text.iter().map(String::len).sum::<usize>()
        };
        assert!(kept.iter().flat_map(|effect| &effect.content).map(size).sum::<usize>() < 10 << 20);
        assert!(kept.iter().all(|effect| effect.content[0].data.size == 100_000));
    }

    #[test]
    fn content_that_no_report_would_show_is_never_fetched() {
        let ledger = Ledger::default();
        ledger.record_with(0, Effect { permitted: true, ..run_of(1) }, |_| unreachable!());
        ledger.begin_capture();
        ledger.record_with(0, run_of(2), |_| unreachable!());
        assert_eq!(ledger.take().kept.len(), 2);
    }
}
