//! One protocol's stubs and expectations, and the choice among them.

mod drafts;
mod history;
mod index;
mod matching;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{mem, thread};

use self::drafts::{CHECK_INTERVAL, Drafts};
use self::history::History;
use self::index::Index;
use self::matching::difference;
pub(super) use self::matching::{Subject, holds};
use super::context::Context;
use crate::config::stubs::{Check, Condition, Part, Rule};
use crate::lock;
use crate::model::{Difference, Nearest, Unmet};
use crate::wire::sinks::{Answer, RuleCall, RuleId, SinkReply};

/// Rules whose replies are of type `R`, and the messages that were matched against them.
pub(super) struct Rulebook<R> {
    context: Arc<Context>,
    table: Mutex<Table<R>>,
    pub history: History,
}

struct Table<R> {
    entries: Vec<Entry<R>>,
    /// Positions in `entries`.
    by_id: BTreeMap<RuleId, usize>,
    index: Index,
    drafts: Drafts,
}

struct Entry<R> {
    id: RuleId,
    rule: Rule<R>,
    taken: usize,
}

impl<R> Entry<R> {
    fn next_reply(&self) -> Option<&R> {
        self.rule.replies.get(self.taken).or(self.rule.replies.last())
    }

    fn is_used_up(&self) -> bool {
        self.taken >= self.rule.wanted().most()
    }
}

/// The decision about one request, mail or command.
pub(super) struct Ruling<R> {
    /// The rule that permits it.
    pub rule: Option<RuleId>,
    pub is_stub: bool,
    /// A rule matches it, if only to forbid it or to be used up.
    pub is_ruled: bool,
    pub reply: Option<R>,
    pub nearest: Option<Nearest>,
}

impl<R: Clone> Rulebook<R> {
    pub fn new(context: &Arc<Context>) -> Self {
        let (entries, by_id, index, drafts) = Default::default();
        let table = Table { entries, by_id, index, drafts };
        Self { context: context.clone(), table: Mutex::new(table), history: History::default() }
    }

    /// Declares the rules of a stubs file.
    pub fn load<'a>(&self, rules: impl IntoIterator<Item = &'a Rule<R>>)
    where
        R: 'a,
    {
        let mut table = lock(&self.table);
        (0..).zip(rules).for_each(|(id, rule)| table.declare(id, rule.clone()));
    }

    pub fn call(&self, call: RuleCall<R>) -> SinkReply {
        match call {
            RuleCall::Begin(id, thread) => lock(&self.table).drafts.begin(id, thread),
            RuleCall::Declare(id, (thread, rule)) => {
                let mut table = lock(&self.table);
                table.drafts.begin(id, Some(thread));
                table.declare(id, rule);
            }
            RuleCall::Narrow(id, condition) => self.edit(id, |e| e.rule.narrow(condition)),
            RuleCall::AddReply(id, reply) => self.edit(id, |e| e.rule.replies.push(reply)),
            RuleCall::SetReply(id, reply) => self.edit(id, |e| e.rule.replies = vec![reply]),
            RuleCall::SetTimes(id, times) => self.edit(id, |e| e.rule.times = Some(times)),
            RuleCall::Finish(id) => lock(&self.table).drafts.finish(id),
            RuleCall::Seen { among, count, limit } => {
                // This does not wait for closures, since one of them may be the caller.
                self.context.tasks.settle();
                return self.history.list(&among, count, limit);
            }
        }
        SinkReply::Done
    }

    /// The rule is missing only after the test has ended.
    fn edit(&self, id: RuleId, change: impl FnOnce(&mut Entry<R>)) {
        let Table { entries, by_id, drafts, .. } = &mut *lock(&self.table);
        if let Some(&number) = by_id.get(&id) {
            change(&mut entries[number]);
            drafts.note_change(id);
        }
    }

    fn current(&self) -> MutexGuard<'_, Table<R>> {
        self.context.catch_up();
        lock(&self.table)
    }

    /// Waits until no rule is half built. Blocking the test's sink thread is intended: whoever waits
    /// for the sinks to settle then waits for this message too.
    fn complete(&self) -> MutexGuard<'_, Table<R>> {
        loop {
            let mut table = self.current();
            if !table.drafts.check() {
                return table;
            }
            drop(table);
            thread::sleep(CHECK_INTERVAL);
        }
    }

    pub fn wait_until_complete(&self) {
        drop(self.complete());
    }

    /// It never waits, since the guard asks, and so it also sees half-built rules.
    pub fn any(&self, test: &dyn Fn(&Rule<R>) -> bool) -> bool {
        self.current().entries.iter().any(|entry| test(&entry.rule))
    }

    /// Gives `subject` to the narrowest rule that matches it and is not used up.
    pub async fn judge(&self, subject: &dyn Subject) -> Ruling<R> {
        // The best rule that only its count or its closure ruled out.
        let mut near_miss = None;
        let matching = self.complete().matching(subject);
        for (number, closures) in matching {
            let mut refusal = None;
            for closure in closures {
                let Check::Closure(asked) = closure.check else { continue };
                let answer = self.context.closures.ask(asked, subject.arrival()).await;
                if !matches!(answer, Some(Answer::Matches(true))) {
                    refusal = Some(difference(&closure, subject));
                    break;
                }
            }
            let mut table = lock(&self.table);
            let Some(entry) = table.entries.get_mut(number) else { break };
            if refusal.is_none() && !entry.is_used_up() {
                let reply = entry.next_reply().cloned();
                entry.taken += 1;
                return Ruling {
                    rule: Some(entry.id),
                    is_stub: entry.rule.is_stub,
                    is_ruled: true,
                    reply,
                    nearest: None,
                };
            }
            let wanted = entry.rule.wanted();
            let forbids = refusal.is_none() && wanted.most() == 0;
            if forbids || near_miss.is_none() {
                let too_often = || Difference {
                    part: "count".into(),
                    expected: wanted.to_string(),
                    actual: "more".into(),
                };
                let differences = vec![refusal.unwrap_or_else(too_often)];
                near_miss = Some(Nearest { rule: entry.rule.title.clone(), differences });
            }
            if forbids {
                break;
            }
        }
        let is_ruled = near_miss.is_some();
        let mut nearest = near_miss.or_else(|| lock(&self.table).nearest(subject));
        for difference in nearest.iter_mut().flat_map(|nearest| &mut nearest.differences) {
            difference.expected = self.context.clip(&difference.expected);
            difference.actual = self.context.clip(&difference.actual);
        }
        Ruling { rule: None, is_stub: false, is_ruled, reply: None, nearest }
    }

    /// Gives `subject` to the rule that [`Self::judge`] would choose, but only if `agrees` to that
    /// rule and its next reply. Closures are not asked.
    pub fn take_if(
        &self,
        subject: &dyn Subject,
        agrees: &dyn Fn(&Rule<R>, &R) -> bool,
    ) -> Option<(RuleId, R)> {
        let mut table = self.complete();
        let mut matching = table.matching(subject).into_iter().map(|(number, _)| number);
        let number = matching.find(|&number| !table.entries[number].is_used_up())?;
        let entry = &mut table.entries[number];
        let reply = entry.next_reply().filter(|reply| agrees(&entry.rule, reply))?.clone();
        entry.taken += 1;
        Some((entry.id, reply))
    }

    /// Forgets everything, and gives the expectations that were met too seldom.
    pub fn close(&self) -> Vec<Unmet> {
        self.history.close();
        let (mut table, mut unmet) = (lock(&self.table), Vec::new());
        (table.by_id, table.index) = Default::default();
        for Entry { rule, taken, .. } in mem::take(&mut table.entries) {
            if taken < rule.wanted().least {
                let (wanted, seen) = (rule.wanted().to_string(), taken as u64);
                unmet.push(Unmet { wanted, seen, rule: rule.title, declared_at: rule.declared_at });
            }
        }
        unmet
    }
}

impl<R> Table<R> {
    fn declare(&mut self, id: RuleId, rule: Rule<R>) {
        let number = self.entries.len();
        self.index.add(number, &rule.conditions);
        self.by_id.insert(id, number);
        self.entries.push(Entry { id, rule, taken: 0 });
    }

    /// The rules that match, best first, each with the closures that must still agree.
    fn matching(&self, subject: &dyn Subject) -> Vec<(usize, Vec<Condition>)> {
        let mut ranks = Vec::new();
        for number in self.index.candidates(subject) {
            let Entry { rule, taken, .. } = &self.entries[number];
            if rule.conditions.iter().all(|one| holds(one, subject)) {
                let weight: usize = rule.conditions.iter().map(Condition::weight).sum();
                let wanted = rule.wanted();
                ranks.push((Reverse(weight), wanted.most() > 0, *taken >= wanted.least, number));
            }
        }
        ranks.sort_unstable();
        let closures = |number: usize| {
            let conditions = self.entries[number].rule.conditions.iter();
            conditions.filter(|one| matches!(one.check, Check::Closure(_))).cloned().collect()
        };
        ranks.into_iter().map(|(.., number)| (number, closures(number))).collect()
    }

    fn nearest(&self, subject: &dyn Subject) -> Option<Nearest> {
        let distance = |entry: &&Entry<R>| {
            let failed = entry.rule.conditions.iter().filter(|one| !holds(one, subject));
            // Another path or host is another request. Another method is a near miss.
            let costs = failed.map(|one| match one.part {
                Part::Path | Part::Host => 3,
                Part::Intent => 0,
                _ => 1,
            });
            (costs.sum::<usize>(), entry.is_used_up())
        };
        let rule = &self.entries.iter().min_by_key(distance)?.rule;
        let failed = rule.conditions.iter().filter(|one| !holds(one, subject));
        let differences = failed.map(|one| difference(one, subject)).collect();
        Some(Nearest { rule: rule.title.clone(), differences })
    }
}
