//! Which values are tried, and the runs that try them.

use std::sync::{Arc, Mutex};

use super::output::can_be_told_apart;
use super::table::{Role, Table, Trial};
use crate::lock;
use crate::mode::UGLY_VALUES;
use crate::model::{Entry, Job, Kind, Relay, TestName};
use crate::verdict::Verdict;
use crate::wire::{Printer, Trouble};

/// More of a run's output than this is not compared.
const MOST_OUTPUT: usize = 16 << 20;

/// Runs one job under the guard, and passes on what it prints.
type Execute<'a> = &'a mut dyn FnMut(Job, Printer) -> Result<Verdict, Trouble>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0:?} is not the name of a variable")]
    BadName(String),
    #[error("the switch {0} needs a dry value and a live value")]
    MissingValue(String),
    #[error("{0:?} cannot be both dry and live")]
    DryAndLive(String),
    #[error("no variable can hold {0:?}")]
    BadValue(String),
    #[error(transparent)]
    Trial(#[from] Trouble),
}

/// A variable, and the spellings that the code is meant to accept.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub name: String,
    pub dry: Vec<String>,
    pub live: Vec<String>,
}

impl Plan {
    fn validate(&self) -> Result<(), Error> {
        let Self { name, dry, live } = self;
        if name.is_empty() || name.contains(['=', '\0']) {
            Err(Error::BadName(name.clone()))
        } else if dry.is_empty() || live.is_empty() {
            Err(Error::MissingValue(name.clone()))
        } else if let Some(value) = dry.iter().find(|value| live.contains(value)) {
            Err(Error::DryAndLive(value.clone()))
        } else if let Some(value) = dry.iter().chain(live).find(|value| value.contains('\0')) {
            Err(Error::BadValue(value.clone()))
        } else {
            Ok(())
        }
    }

    /// Each value once. `None` leaves the variable unset.
    fn values(&self) -> Vec<(Option<String>, Role)> {
        let accepted = [(&self.dry, Role::Dry), (&self.live, Role::Live)]
            .into_iter()
            .flat_map(|(values, role)| values.iter().map(move |value| (Some(value.clone()), role)));
        let near_misses = self.dry.iter().chain(&self.live).flat_map(|value| near_misses(value));
        let ugly = UGLY_VALUES.iter().map(|&value| value.to_owned());
        let refused = near_misses.chain(ugly).map(|value| (Some(value), Role::Refused));
        let mut values: Vec<(Option<String>, Role)> = Vec::new();
        for (value, role) in accepted.chain([(None, Role::Unset)]).chain(refused) {
            if values.iter().all(|(earlier, _)| *earlier != value) {
                values.push((value, role));
            }
        }
        values
    }

    /// The grants of the `caller` reach the trials.
    pub fn run(
        &self,
        caller: Option<TestName>,
        entry: &Entry,
        execute: Execute,
    ) -> Result<Table, Error> {
        self.validate()?;
        let mut try_value = |(value, role): (Option<String>, Role)| {
            let (caller, variable) = (caller.clone(), self.name.clone());
            let kind = Kind::Trial { caller, variable, value: value.clone() };
            let printed = Arc::new(Mutex::new(Vec::new()));
            let shared = printed.clone();
            let keep = move |_, bytes: Vec<u8>| {
                let mut printed = lock(&shared);
                let room = MOST_OUTPUT - printed.len();
                printed.extend(bytes.into_iter().take(room));
            };
            let job = Job { kind, entry: entry.clone(), relay: Relay::Held };
            let verdict = execute(job, Box::new(keep))?;
            let output = String::from_utf8_lossy(&lock(&printed)).into_owned();
            Ok::<_, Trouble>(Trial::new(value, role, verdict, output))
        };
        let mut trials: Vec<_> =
            self.values().into_iter().map(&mut try_value).collect::<Result<_, _>>()?;
        // Last, so that a clock that moved before the live run has moved before this one too.
        let dry_again = try_value((trials[0].value.clone(), Role::Dry))?;
        let dry_outputs = [trials[0].output.as_str(), &dry_again.output];
        let outputs_differ = trials
            .iter()
            .filter(|trial| trial.role == Role::Live)
            .all(|live| can_be_told_apart(dry_outputs, &live.output));
        if trials[0].breach().is_none() && dry_again.breach().is_some() {
            trials[0] = dry_again;
        }
        Ok(Table { name: self.name.clone(), trials, outputs_differ })
    }
}

/// The same word in other letter cases, and with stray spaces.
fn near_misses(value: &str) -> [String; 5] {
    let lower = value.to_lowercase();
    let mut letters = lower.chars();
    let capitalised = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters);
    [value.to_uppercase(), capitalised.collect(), format!(" {value}"), format!("{value} "), lower]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accepted_spelling_is_never_tried_as_an_ugly_one() {
        let plan = Plan {
            name: "DRY_RUN".into(),
            dry: vec!["1".into(), "YES".into()],
            live: vec!["0".into()],
        };
        let values = plan.values();
        let roles_of = |wanted: Option<&str>| -> Vec<_> {
            values.iter().filter(|(value, _)| value.as_deref() == wanted).map(|it| it.1).collect()
        };
        assert_eq!(roles_of(Some("1")), [Role::Dry]);
        assert_eq!(roles_of(Some("0")), [Role::Live]);
        assert_eq!(roles_of(None), [Role::Unset]);
        for value in ["yes", "Yes", " 1", "0 ", "", "nil"] {
            assert_eq!(roles_of(Some(value)), [Role::Refused], "{value:?}");
        }
    }
}
