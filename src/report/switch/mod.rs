//! The report on a switch check.

mod advice;
mod values;

use std::collections::{BTreeMap, HashSet};

use super::rows::fold;
use super::table::table;
use super::text::{counted, escape_controls, shortened};
use super::{Audience, Palette};
use crate::model::Effect;
use crate::switch::{Breach, Table, Trial};

const LAST_LINES: usize = 10;
const LONGEST_LINE: usize = 200;

pub(crate) fn switch(check: &Table, palette: Palette) -> String {
    let name = escape_controls(&check.name);
    let problems = problems(check);
    let headline = match problems.len() {
        0 => format!("the switch {name} is sound"),
        count => format!("the switch {name} is broken in {}", counted(count as u64, "way")),
    };
    let mut sections = vec![
        format!("{}\n", palette.headline(&headline)),
        problems.iter().map(|problem| format!("  - {problem}\n")).collect(),
        values::table(check, palette),
        effects(check, palette),
        allowed(check, palette),
    ];
    let unexplained =
        check.breaching(Breach::DryFailed).chain(check.breaching(Breach::LiveDidNothing));
    let alike = Some(check.live()).filter(|live| !check.outputs_differ && live.breach().is_none());
    sections.extend(unexplained.chain(alike).map(last_output));
    sections.push(advice::notes(check, palette).iter().map(|note| format!("{note}\n")).collect());
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn problems(check: &Table) -> Vec<String> {
    let mut breaching = BTreeMap::<_, Vec<_>>::new();
    for trial in &check.trials {
        breaching.entry(trial.breach()).or_default().push(trial);
    }
    let in_words = |(breach, trials): (Option<Breach>, Vec<_>)| {
        Some(format!("{}: {}", breach?.in_words(), values::first_few(&trials)))
    };
    let alike = "dry and live cannot be told apart by their output";
    let alike = (!check.outputs_differ).then(|| alike.to_owned());
    breaching.into_iter().filter_map(in_words).chain(alike).collect()
}

/// Those of the first value that went live, or else of the live one.
fn effects(check: &Table, palette: Palette) -> String {
    let trial = check.breaching(Breach::WentLive).next().unwrap_or(check.live());
    let mut rows = fold(&trial.effects.iter().collect::<Vec<_>>());
    if rows.is_empty() {
        return String::new();
    }
    let hints = advice::hints(trial, check.live(), &mut rows, palette);
    let hints: String = hints.iter().map(|hint| format!("\n  {hint}")).collect();
    let end = if hints.is_empty() { "" } else { "\n" };
    let table = table(&rows, Audience::Command, palette);
    format!("effects of {}:\n{table}{hints}{end}", run_of(trial))
}

/// The check is blind to these, so even a report that passes shows them.
fn allowed(check: &Table, palette: Palette) -> String {
    let mut seen = HashSet::new();
    let all = check.trials.iter().flat_map(|trial| &trial.allowed);
    let bare = |effect: &Effect| Effect::new(effect.action.clone(), effect.by.clone());
    let distinct: Vec<_> = all.filter(|effect| seen.insert(&effect.action)).map(bare).collect();
    if distinct.is_empty() {
        return String::new();
    }
    let rows = fold(&distinct.iter().collect::<Vec<_>>());
    format!("allowed, and so counted for no value:\n{}", table(&rows, Audience::Command, palette))
}

/// Such as `"dry"` or `the run with --dry-run`.
fn run_of(Trial { label, .. }: &Trial) -> String {
    if label.starts_with("with") { format!("the run {label}") } else { label.clone() }
}

fn last_output(trial: &Trial) -> String {
    let lines: Vec<_> = trial.output.trim().lines().collect();
    if lines.is_empty() {
        return format!("{} printed nothing\n", run_of(trial));
    }
    let shown = lines[lines.len().saturating_sub(LAST_LINES)..]
        .iter()
        .map(|line| format!("  | {}\n", escape_controls(&shortened(line, LONGEST_LINE))));
    format!("the output of {} ends:\n{}", run_of(trial), shown.collect::<String>())
}
