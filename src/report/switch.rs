//! The report on a switch check.

use super::rows::fold;
use super::table::table;
use super::text::{counted, escape_controls, shortened};
use super::verdict::failed;
use super::{Audience, Palette};
use crate::model::{Action, Attempt};
use crate::switch::{Breach, Role, Table, Trial};
use crate::verdict::Failure;

const LAST_LINES: usize = 10;
const LONGEST_LINE: usize = 200;

pub(crate) fn switch(check: &Table, palette: Palette) -> String {
    let name = escape_controls(&check.name);
    let problems = problems(check);
    let headline = match problems.len() {
        0 => format!("the switch {name} is sound"),
        count => format!("the switch {name} is broken in {}", counted(count as u64, "way")),
    };
    let mut sections = vec![format!("{}\n", palette.headline(&headline))];
    if !problems.is_empty() {
        sections.push(problems.iter().map(|problem| format!("  - {problem}\n")).collect());
    }
    sections.push(values(check, palette));

    let live = check.trials.iter().find(|trial| trial.role == Role::Live);
    let with_effects = check.breaching(Breach::WentLive).next().or(live);
    sections.extend(with_effects.filter(|trial| !trial.effects.is_empty()).map(|trial| {
        let rows = fold(&trial.effects.iter().collect::<Vec<_>>());
        format!("effects of {}:\n{}", value(trial), table(&rows, Audience::Command, palette))
    }));
    let unexplained =
        check.breaching(Breach::DryFailed).chain(check.breaching(Breach::LiveDidNothing));
    sections.extend(unexplained.map(last_output));
    if let Some(dry) = check.breaching(Breach::DryFailed).next() {
        sections.extend(super::withheld(&dry.withheld, Audience::Command).map(|note| note + "\n"));
    }
    let was_refused_a_server = |trial: &Trial| {
        let mut actions = trial.effects.iter().map(|effect| &effect.action);
        actions.any(|action| matches!(action, Action::Blocked { attempt: Attempt::Connect, .. }))
    };
    if check.breaching(Breach::WentLive).any(was_refused_a_server) {
        sections.push(
            "note: the check uses no write or connect grant, so that no value can do harm\n".into(),
        );
    }
    if !check.outputs_differ {
        sections.extend(live.filter(|live| live.breach().is_none()).map(last_output));
    }
    if let Some(Trial { failure: Some(failure), .. }) = live.filter(|live| live.breach().is_none())
    {
        sections.push(format!(
            "note: the live run {}, which alone may make its output differ; stub what it calls\n",
            failed(failure)
        ));
    }
    sections.join("\n")
}

fn problems(check: &Table) -> Vec<String> {
    let mut problems = Vec::new();
    for breach in [Breach::WentLive, Breach::DryFailed, Breach::LiveDidNothing, Breach::NotRefused]
    {
        let values: Vec<_> = check.breaching(breach).map(value).collect();
        if !values.is_empty() {
            problems.push(format!("{}: {}", in_words(breach), values.join(", ")));
        }
    }
    if !check.outputs_differ {
        problems.push("dry and live cannot be told apart by their output".to_owned());
    }
    problems
}

pub(super) fn in_words(breach: Breach) -> &'static str {
    match breach {
        Breach::WentLive => "went live",
        Breach::DryFailed => "failed",
        Breach::LiveDidNothing => "had no effects",
        Breach::NotRefused => "was not refused",
    }
}

pub(super) fn value(trial: &Trial) -> String {
    trial.value.as_ref().map_or_else(|| "unset".to_owned(), |value| format!("{value:?}"))
}

fn values(check: &Table, palette: Palette) -> String {
    let widths = check.trials.iter().map(|trial| value(trial).chars().count());
    let width = widths.max().unwrap_or_default();
    let line = |[value, role, status, effects, verdict]: [&str; 5]| {
        format!("  {value:<width$}  {role:<10}  {status:<9}  {effects:>7}  {verdict}\n")
    };
    let mut lines = line(["value", "should be", "status", "effects", "verdict"]);
    for trial in &check.trials {
        let role = match trial.role {
            Role::Dry => "dry",
            Role::Live => "live",
            Role::Unset => "harmless",
            Role::Refused => "refused",
        };
        let verdict = trial.breach().map_or("ok".to_owned(), |it| palette.leak(in_words(it)));
        let effects = trial.effect_count().to_string();
        lines += &line([&value(trial), role, &status(trial), &effects, &verdict]);
    }
    lines
}

fn status(trial: &Trial) -> String {
    match trial.failure {
        None => "0".to_owned(),
        Some(Failure::Status(status) | Failure::ExitedEarly(status)) => status.to_string(),
        Some(Failure::Crashed(signal)) => format!("signal {signal}"),
        Some(Failure::TimedOut(_)) => "timed out".to_owned(),
        Some(Failure::Own | Failure::DidNotPanic | Failure::WrongPanic { .. }) => {
            "panic".to_owned()
        }
    }
}

fn last_output(trial: &Trial) -> String {
    let lines: Vec<_> = trial.output.trim().lines().collect();
    if lines.is_empty() {
        return format!("{} printed nothing\n", value(trial));
    }
    let shown = lines[lines.len().saturating_sub(LAST_LINES)..]
        .iter()
        .map(|line| format!("  | {}\n", escape_controls(&shortened(line, LONGEST_LINE))));
    format!("the output of {} ends:\n{}", value(trial), shown.collect::<String>())
}
