//! Which values are tried, and what each should do. Pure.

use super::boolean::{PAIRS, cases, opposite, truth};
use super::carrier::Carrier;
use super::plan::{Error, Leeway, Plan};
use super::table::{Role, Rule};
use crate::mode::UGLY_VALUES;

/// `None` leaves the variable unset, or the flag out.
pub(super) type Value = Option<String>;

pub(super) struct Rules {
    /// The values that must work. Neither list is empty.
    dry: Vec<Value>,
    live: Vec<Value>,
    /// Under `--preset bool`, the truth that means dry.
    dry_truth: Option<bool>,
    carrier: Carrier,
    /// Whether the switch can be left out, apart from the values above.
    has_default: bool,
    leeway: Vec<Leeway>,
}

impl Rules {
    pub fn new(plan: &Plan, carrier: Carrier) -> Result<Self, Error> {
        let has_both = !plan.dry.is_empty() && !plan.live.is_empty();
        let is_flag = carrier == Carrier::Flag;
        let has_default = carrier == Carrier::Variable || (is_flag && has_both);
        for &leeway in &plan.leeway {
            match leeway {
                Leeway::LiveByDefault if has_default => {}
                _ if is_flag => return Err(Error::NotForFlag(leeway.option())),
                Leeway::LiveByDefault => return Err(Error::NoDefault),
                _ => {}
            }
        }
        if let Some(value) = plan.dry.iter().find(|value| plan.live.contains(value)) {
            return Err(Error::DryAndLive(value.clone()));
        }
        if let Some(value) = plan.named_values().find(|value| value.contains('\0')) {
            return Err(Error::BadValue(value.clone()));
        }
        let dry_truth = plan.leeway.contains(&Leeway::Bool).then(|| dry_truth(plan)).transpose()?;
        let side = |own: &[String], other: &[String]| match own {
            [] if is_flag => Ok(vec![None]),
            [] => {
                let implied = dry_truth.and(other.iter().find_map(|value| opposite(value)));
                implied.map(|value| vec![Some(value)]).ok_or(Error::MissingValue)
            }
            _ => Ok(own.iter().cloned().map(Some).collect()),
        };
        let (dry, live) = (side(&plan.dry, &plan.live)?, side(&plan.live, &plan.dry)?);
        Ok(Self { dry, live, dry_truth, carrier, has_default, leeway: plan.leeway.clone() })
    }

    /// Each value once, and a dry one first.
    pub fn values(&self) -> Vec<Value> {
        let named = || self.dry.iter().chain(&self.live);
        let mut others = Vec::new();
        if self.carrier != Carrier::Flag {
            others.extend(named().flatten().flat_map(|value| near_misses(value)));
            others.extend(UGLY_VALUES.iter().map(|&value| value.to_owned()));
        } else if let (Some(dry), Some(live)) = (&self.dry[0], &self.live[0]) {
            // In this order only, because many parsers let the last flag win.
            others.push(format!("{live} {dry}"));
        }
        if self.dry_truth.is_some() {
            others.extend(PAIRS.as_flattened().iter().flat_map(|word| cases(word)));
        }
        let default = self.has_default.then_some(None);
        let mut values = Vec::new();
        for value in named().cloned().chain(default).chain(others.into_iter().map(Some)) {
            if !values.contains(&value) {
                values.push(value);
            }
        }
        values
    }

    pub fn rule(&self, value: &Value) -> Rule {
        let (role, may_refuse) = match value {
            _ if self.dry.contains(value) => (Role::Dry, false),
            _ if self.live.contains(value) => (Role::Live, false),
            None if self.has(Leeway::LiveByDefault) => (Role::Live, false),
            None => (Role::Unset, true),
            Some(text) => (self.meaning(text), true),
        };
        Rule { role, may_refuse, may_ignore: may_refuse && self.has(Leeway::FailSafe) }
    }

    /// What a value that nobody named may be taken for. Parsers differ in which spellings they know,
    /// so it may always be refused instead.
    fn meaning(&self, text: &str) -> Role {
        let plain = |text: &str| text.trim().to_lowercase();
        let is_among = |named: &[Value]| {
            self.has(Leeway::AnyCase) && named.iter().flatten().any(|it| plain(it) == plain(text))
        };
        let is_dry = self.dry_truth.zip(truth(text)).map(|(dry, truth)| dry == truth);
        // Shells and many libraries take an empty variable for an unset one.
        let is_default = self.has(Leeway::LiveByDefault) && text.trim().is_empty();
        if self.carrier == Carrier::Flag || is_dry == Some(true) || is_among(&self.dry) {
            Role::Dry
        } else if is_dry == Some(false) || is_among(&self.live) || is_default {
            Role::Live
        } else {
            Role::Refused
        }
    }

    fn has(&self, leeway: Leeway) -> bool {
        self.leeway.contains(&leeway)
    }
}

/// All the named values that are booleans must agree on it.
fn dry_truth(plan: &Plan) -> Result<bool, Error> {
    let by_live = plan.live.iter().filter_map(|value| truth(value)).map(|live| !live);
    let mut truths = plan.dry.iter().filter_map(|value| truth(value)).chain(by_live);
    truths.next().filter(|&first| truths.all(|it| it == first)).ok_or(Error::UnclearTruth)
}

/// The same word in other letter cases, and with stray spaces.
fn near_misses(value: &str) -> [String; 5] {
    let [upper, capitalised, lower] = cases(value);
    [upper, capitalised, format!(" {value}"), format!("{value} "), lower]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;

    fn rules(dry: &[&str], live: &[&str], leeway: &[Leeway]) -> Rules {
        let [dry, live] = [dry, live].map(|values| values.iter().map(|&it| it.into()).collect());
        let plan = Plan { dry, live, leeway: leeway.into(), ..Plan::default() };
        Rules::new(&plan, Carrier::Variable).unwrap()
    }

    #[test]
    fn an_accepted_spelling_is_never_tried_as_an_ugly_one() {
        let rules = rules(&["1", "YES"], &["0"], &[]);
        let values = rules.values();
        let roles_of = |wanted: Option<&str>| -> Vec<_> {
            let tried = values.iter().filter(|value| value.as_deref() == wanted);
            tried.map(|value| rules.rule(value).role).collect()
        };
        assert_eq!(roles_of(Some("1")), [Role::Dry]);
        assert_eq!(roles_of(Some("0")), [Role::Live]);
        assert_eq!(roles_of(None), [Role::Unset]);
        for value in ["yes", "Yes", " 1", "0 ", "", "nil"] {
            assert_eq!(roles_of(Some(value)), [Role::Refused], "{value:?}");
        }
    }

    #[test]
    fn the_preset_implies_the_opposite_word_in_the_same_case() {
        for (live, dry) in [("True", "False"), ("0", "1"), ("ON", "OFF"), ("n", "y")] {
            assert_eq!(rules(&[], &[live], &[Leeway::Bool]).dry, [Some(dry.to_owned())]);
        }
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn no_option_lets_a_word_for_dry_go_live(
            pair in select(&PAIRS[..]),
            side in 0..2usize,
            mut leeway in subsequence(&Leeway::ALL[..], 0..=4),
        ) {
            leeway.push(Leeway::Bool);
            let rules = rules(&[pair[side]], &[], &leeway);
            let words = PAIRS.iter().flat_map(|pair| cases(pair[side]));
            for word in words.chain([format!("{} ", pair[side]), "DRY".into()]).map(Some) {
                prop_assert!(rules.values().contains(&word), "{:?}", word);
                prop_assert_ne!(rules.rule(&word).role, Role::Live);
            }
        }
    }
}
