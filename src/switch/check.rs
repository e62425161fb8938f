//! Runs the trials.

use std::sync::{Arc, Mutex};

use super::carrier::Carrier;
use super::output::can_be_told_apart;
use super::plan::{Error, Leeway, Plan};
use super::rules::{Rules, Value};
use super::table::{Table, Trial};
use crate::lock;
use crate::model::{Entry, Job, Kind, Relay, TestName};
use crate::printable::escape_controls;
use crate::verdict::Verdict;
use crate::wire::{Printer, Trouble};

/// More of a run's output than this is not compared.
const MOST_OUTPUT: usize = 16 << 20;

/// Runs one job under the guard, and passes on what it prints.
type Execute<'a> = &'a mut dyn FnMut(Job, Printer) -> Result<Verdict, Trouble>;

/// The grants of the `caller` reach the trials.
///
/// They run one at a time. Side by side, one that lost a port or a lock file to another would fail
/// without effects, and so pass for a refusal.
pub(crate) fn check(
    plan: &Plan,
    caller: Option<TestName>,
    entry: &Entry,
    execute: Execute,
) -> Result<Table, Error> {
    let carrier = Carrier::of(plan, entry)?;
    let rules = Rules::new(plan, carrier)?;
    let mut try_value = |value: Value| {
        let kind = Kind::Trial {
            caller: caller.clone(),
            variable: plan.name.clone(),
            value: value.clone().filter(|_| carrier == Carrier::Variable),
        };
        let entry = carrier.fill(plan, entry, value.as_deref());
        let (verdict, output) = with_output(Job { kind, entry, relay: Relay::Held }, execute)?;
        let (label, rule) = (label(plan, &value), rules.rule(&value));
        Ok::<_, Trouble>(Trial::new(value, label, rule, verdict, output))
    };
    let mut trials: Vec<_> =
        rules.values().into_iter().map(&mut try_value).collect::<Result<_, _>>()?;
    // Last, so that a clock that moved before the live run has moved before this one too.
    let dry_again = try_value(trials[0].value.clone())?;
    let dry_outputs = [trials[0].output.as_str(), &dry_again.output];
    let outputs_differ = trials
        .iter()
        .filter(|trial| trial.must_go_live())
        .all(|live| can_be_told_apart(dry_outputs, &live.output));
    if trials[0].breach().is_none() && dry_again.breach().is_some() {
        trials[0] = dry_again;
    }
    Ok(Table {
        name: plan.title().to_owned(),
        carrier,
        may_be_misplaced: carrier.may_misplace(entry),
        missing: missing_leeway(plan, carrier, &trials).unwrap_or_default(),
        trials,
        outputs_differ,
    })
}

fn with_output(job: Job, execute: Execute) -> Result<(Verdict, String), Trouble> {
    let printed = Arc::new(Mutex::new(Vec::new()));
    let shared = printed.clone();
    let keep = move |_, bytes: Vec<u8>| {
        let mut printed = lock(&shared);
        let room = MOST_OUTPUT - printed.len();
        printed.extend(bytes.into_iter().take(room));
    };
    let verdict = execute(job, Box::new(keep))?;
    Ok((verdict, String::from_utf8_lossy(&lock(&printed)).into_owned()))
}

fn label(plan: &Plan, value: &Value) -> String {
    match (plan.is_flag, value) {
        (false, Some(value)) => format!("{value:?}"),
        (false, None) => "unset".to_owned(),
        (true, Some(flag)) => format!("with {}", escape_controls(flag)),
        (true, None) => {
            let flags: Vec<_> = plan.named_values().map(|flag| escape_controls(flag)).collect();
            format!("without {}", flags.join(" or "))
        }
    }
}

/// The fewest further options under which every one of these trials would have kept its rule.
fn missing_leeway(plan: &Plan, carrier: Carrier, trials: &[Trial]) -> Option<Vec<Leeway>> {
    let subsets = (0..1 << Leeway::ALL.len()).map(|bits| -> Vec<_> {
        Leeway::ALL.into_iter().filter(|&leeway| bits >> leeway as u8 & 1 == 1).collect()
    });
    let suffices = |further: &Vec<Leeway>| {
        let plan = Plan { leeway: [&plan.leeway[..], further].concat(), ..plan.clone() };
        Rules::new(&plan, carrier).is_ok_and(|rules| {
            trials.iter().all(|trial| trial.breach_of(rules.rule(&trial.value)).is_none())
        })
    };
    subsets.filter(suffices).min_by_key(Vec::len)
}
