//! One sink's stubs and expectations, and the choice among them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Mutex;

use super::history::History;
use super::matching::{Subject, difference, holds};
use super::{Sinks, lock};
use crate::config::stubs::{Check, Condition, Part, Rule};
use crate::model::{Difference, Nearest, Unmet};
use crate::wire::sinks::{Answer, RuleCall, RuleId, SinkReply};

/// Rules whose replies are of type `R`, and all that was held against them.
pub(super) struct Rulebook<R> {
    shelf: Mutex<Shelf<R>>,
    pub history: History,
}

struct Shelf<R> {
    entries: Vec<Entry<R>>,
    by_id: BTreeMap<RuleId, usize>,
    /// The rules that name one path, so that a thousand of them cost no more than one.
    by_path: HashMap<String, Vec<usize>>,
    others: Vec<usize>,
}

struct Entry<R> {
    id: RuleId,
    rule: Rule<R>,
    weight: usize,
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

/// What the rules make of one request, mail or command.
pub(super) struct Ruling<R> {
    /// The rule that permits it.
    pub rule: Option<RuleId>,
    pub reply: Option<R>,
    pub nearest: Option<Nearest>,
}

impl<R> Default for Shelf<R> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            by_id: BTreeMap::new(),
            by_path: HashMap::new(),
            others: Vec::new(),
        }
    }
}

impl<R> Default for Rulebook<R> {
    fn default() -> Self {
        Self { shelf: Mutex::default(), history: History::default() }
    }
}

impl<R: Clone> Rulebook<R> {
    pub fn declare(&self, id: RuleId, rule: Rule<R>) {
        let mut shelf = lock(&self.shelf);
        let number = shelf.entries.len();
        match rule.conditions.first() {
            Some(Condition { part: Part::Path, check: Check::Like(path) })
                if !path.contains('*') =>
            {
                shelf.by_path.entry(path.clone()).or_default().push(number);
            }
            _ => shelf.others.push(number),
        }
        let weight = rule.conditions.iter().map(Condition::weight).sum();
        shelf.by_id.insert(id, number);
        shelf.entries.push(Entry { id, rule, weight, taken: 0 });
    }

    pub fn call(&self, call: RuleCall<R>) -> SinkReply {
        match call {
            RuleCall::Declare(id, rule) => {
                self.declare(id, rule);
                SinkReply::Done
            }
            RuleCall::Narrow(id, condition) => self.edit(id, |entry| {
                entry.weight += condition.weight();
                entry.rule.narrow(condition);
            }),
            RuleCall::AddReply(id, reply) => self.edit(id, |e| e.rule.replies.push(reply)),
            RuleCall::SetReply(id, reply) => self.edit(id, |e| e.rule.replies = vec![reply]),
            RuleCall::SetTimes(id, times) => self.edit(id, |e| e.rule.times = Some(times)),
            RuleCall::Seen { among, count, limit } => self.history.list(&among, count, limit),
        }
    }

    fn edit(&self, id: RuleId, change: impl FnOnce(&mut Entry<R>)) -> SinkReply {
        let Shelf { entries, by_id, .. } = &mut *lock(&self.shelf);
        match by_id.get(&id).map(|&number| change(&mut entries[number])) {
            Some(()) => SinkReply::Done,
            None => SinkReply::Closed,
        }
    }

    pub fn any(&self, test: &dyn Fn(&Rule<R>) -> bool) -> bool {
        lock(&self.shelf).entries.iter().any(|entry| test(&entry.rule))
    }

    /// Gives `subject` to the narrowest rule that matches it and is not used up.
    pub async fn judge(&self, sinks: &Sinks, subject: &dyn Subject) -> Ruling<R> {
        // The best rule that only its count or its closure ruled out.
        let mut close_call = None;
        let matching = lock(&self.shelf).matching(subject);
        for (number, closures) in matching {
            let mut refusal = None;
            for closure in closures {
                let Check::Closure(asked) = closure.check else { continue };
                let answer = sinks.closures.ask(asked, subject.arrival()).await;
                if !matches!(answer, Some(Answer::Matches(true))) {
                    refusal = Some(difference(&closure, subject));
                    break;
                }
            }
            let mut shelf = lock(&self.shelf);
            let Some(entry) = shelf.entries.get_mut(number) else { break };
            if refusal.is_none() && !entry.is_used_up() {
                let reply = entry.next_reply().cloned();
                entry.taken += 1;
                return Ruling { rule: Some(entry.id), reply, nearest: None };
            }
            let wanted = entry.rule.wanted();
            let forbids = refusal.is_none() && wanted.most() == 0;
            if forbids || close_call.is_none() {
                let too_often = || Difference {
                    part: "count".into(),
                    expected: wanted.to_string(),
                    actual: "more".into(),
                };
                let differences = vec![refusal.unwrap_or_else(too_often)];
                close_call = Some(Nearest { rule: entry.rule.title.clone(), differences });
            }
            if forbids {
                break;
            }
        }
        let mut nearest = close_call.or_else(|| lock(&self.shelf).nearest(subject));
        for difference in nearest.iter_mut().flat_map(|nearest| &mut nearest.differences) {
            difference.expected = sinks.clip(&difference.expected);
            difference.actual = sinks.clip(&difference.actual);
        }
        Ruling { rule: None, reply: None, nearest }
    }

    /// Gives `subject` to the rule that [`Self::judge`] would choose, but only if `agrees` to that
    /// rule and its next reply. Closures are not asked.
    pub fn take_if(
        &self,
        subject: &dyn Subject,
        agrees: &dyn Fn(&Rule<R>, &R) -> bool,
    ) -> Option<(RuleId, R)> {
        let mut shelf = lock(&self.shelf);
        let mut matching = shelf.matching(subject).into_iter().map(|(number, _)| number);
        let number = matching.find(|&number| !shelf.entries[number].is_used_up())?;
        let entry = &mut shelf.entries[number];
        let reply = entry.next_reply().filter(|reply| agrees(&entry.rule, reply))?.clone();
        entry.taken += 1;
        Some((entry.id, reply))
    }

    /// Forgets everything, and gives the expectations that were met too seldom.
    pub fn close(&self) -> Vec<Unmet> {
        self.history.close();
        let (mut shelf, mut unmet) = (lock(&self.shelf), Vec::new());
        if shelf.entries.is_empty() {
            return unmet;
        }
        for Entry { rule, taken, .. } in mem::take(&mut *shelf).entries {
            if taken < rule.wanted().least {
                let (wanted, seen) = (rule.wanted().to_string(), taken as u64);
                unmet.push(Unmet { wanted, seen, rule: rule.title, declared_at: rule.declared_at });
            }
        }
        unmet
    }
}

impl<R> Shelf<R> {
    /// The rules that match, best first, each with the closures that must still agree.
    fn matching(&self, subject: &dyn Subject) -> Vec<(usize, Vec<Condition>)> {
        let same_path = subject.only_value(&Part::Path).and_then(|path| self.by_path.get(path));
        let mut numbers = Vec::new();
        for &number in same_path.into_iter().flatten().chain(&self.others) {
            if self.entries[number].rule.conditions.iter().all(|one| holds(one, subject)) {
                numbers.push(number);
            }
        }
        numbers.sort_by_key(|&number| {
            let Entry { rule, weight, taken, .. } = &self.entries[number];
            let wanted = rule.wanted();
            (Reverse(*weight), wanted.most() > 0, *taken >= wanted.least, number)
        });
        let closures = |number: usize| {
            let conditions = self.entries[number].rule.conditions.iter();
            conditions.filter(|one| matches!(one.check, Check::Closure(_))).cloned().collect()
        };
        numbers.into_iter().map(|number| (number, closures(number))).collect()
    }

    fn nearest(&self, subject: &dyn Subject) -> Option<Nearest> {
        let distance = |entry: &&Entry<R>| {
            let failed = entry.rule.conditions.iter().filter(|one| !holds(one, subject));
            // Another path or host is another request. Another method is a near miss.
            let costs =
                failed.map(|one| if matches!(one.part, Part::Path | Part::Host) { 3 } else { 1 });
            (costs.sum::<usize>(), entry.is_used_up())
        };
        let rule = &self.entries.iter().min_by_key(distance)?.rule;
        let failed = rule.conditions.iter().filter(|one| !holds(one, subject));
        let differences = failed.map(|one| difference(one, subject)).collect();
        Some(Nearest { rule: rule.title.clone(), differences })
    }
}
