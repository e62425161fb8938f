//! Finds the few rules that a request could match, so that a thousand cost no more than one.

use std::collections::HashMap;

use super::Subject;
use crate::config::stubs::{Check, Condition, Part};

/// Holds each rule's number under as much of the URL as it spells out.
#[derive(Default)]
pub(super) struct Index {
    by_path: HashMap<String, Vec<usize>>,
    /// The rules that give the whole query too, as those of a recording do.
    by_target: HashMap<String, Vec<usize>>,
    others: Vec<usize>,
}

impl Index {
    /// Conditions that the rule gains later do no harm, since they only narrow it.
    pub fn add(&mut self, number: usize, conditions: &[Condition]) {
        let numbers = match (exact_path(conditions), exact_query(conditions)) {
            (Some(path), Some(fields)) => self.by_target.entry(target(path, fields)).or_default(),
            (Some(path), None) => self.by_path.entry(path.into()).or_default(),
            (None, _) => &mut self.others,
        };
        numbers.push(number);
    }

    /// No other rule matches `subject`.
    pub fn candidates(&self, subject: &dyn Subject) -> Vec<usize> {
        let mut numbers = self.others.clone();
        if let Some(path) = subject.only_value(&Part::Path) {
            numbers.extend(self.by_path.get(path).map_or(&[][..], Vec::as_slice));
            if !self.by_target.is_empty() {
                let target = target(path, &subject.values(&Part::WholeQuery));
                numbers.extend(self.by_target.get(&target).map_or(&[][..], Vec::as_slice));
            }
        }
        numbers
    }
}

fn exact_path(conditions: &[Condition]) -> Option<&str> {
    match conditions.first()? {
        Condition { part: Part::Path, check: Check::Like(path) } if !path.contains('*') => {
            Some(path)
        }
        _ => None,
    }
}

/// See [`Condition::no_other_query`], which comes last, and lists the fields that a rule needs.
fn exact_query(conditions: &[Condition]) -> Option<&[String]> {
    let Condition { part: Part::WholeQuery, check: Check::AllAmong(fields) } = conditions.last()?
    else {
        return None;
    };
    fields.iter().all(|field| !field.contains('*')).then_some(fields)
}

/// The same for the fields in any order, and however often one is repeated.
fn target(path: &str, fields: &[impl AsRef<str>]) -> String {
    let mut fields: Vec<&str> = fields.iter().map(AsRef::as_ref).collect();
    fields.sort_unstable();
    fields.dedup();
    [path, &fields.join("&")].join("?")
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::config::stubs::Rule;
    use crate::protocols::rules::holds;
    use crate::wire::sinks::{Arrival, field_values};

    struct Get(String, String);

    impl Subject for Get {
        fn only_value(&self, part: &Part) -> Option<&str> {
            match part {
                Part::Method => Some("GET"),
                Part::Path => Some(&self.0),
                _ => None,
            }
        }

        fn values(&self, part: &Part) -> Vec<Cow<'_, str>> {
            match part {
                Part::Query(name) => field_values(self.1.as_bytes(), name),
                _ => self.1.split_terminator('&').map(Cow::from).collect(),
            }
        }

        fn arrival(&self) -> Arrival {
            unreachable!("no rule has a closure")
        }
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn every_rule_that_matches_is_a_candidate_once(
            rules in vec(("GET /[pq*]\\?([ab]=[12*]&){0,3}", any::<bool>()), 1..30),
            request in ("/[pq]", "([ab]=[12]&){0,3}"),
        ) {
            let (request, mut index, mut all) = (Get(request.0, request.1), Index::default(), vec![]);
            for (pattern, is_exact) in rules {
                let mut conditions = Rule::stub(&pattern, String::new()).unwrap().conditions;
                conditions.extend(is_exact.then_some(Condition::no_other_query(&conditions)));
                index.add(all.len(), &conditions);
                all.push(conditions);
            }
            let matches = |&number: &usize| all[number].iter().all(|one| holds(one, &request));
            let mut found: Vec<_> = index.candidates(&request).into_iter().filter(matches).collect();
            found.sort_unstable();
            prop_assert_eq!(found, (0..all.len()).filter(matches).collect::<Vec<_>>());
        }
    }
}
