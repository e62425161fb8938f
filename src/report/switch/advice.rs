//! The options that a correct program may lack.

use crate::model::{Action, Attempt};
use crate::report::database::stand_in_hint;
use crate::report::hints::hint_lines;
use crate::report::rows::Row;
use crate::report::verdict::failed;
use crate::report::{Audience, Palette, withheld};
use crate::switch::{Breach, Carrier, Leeway, Table, Trial};

/// How to declare the effects of a value that went live. Those rows are moved to the top.
pub(super) fn hints(
    trial: &Trial,
    live: &Trial,
    rows: &mut [Row],
    palette: Palette,
) -> Vec<String> {
    if trial.breach().is_none() {
        return Vec::new();
    }
    // Otherwise its writes are no log or cache, but the very thing that the switch should stop.
    let does_less = trial.effect_count() < live.effect_count();
    let can_be_declared = |row: &Row| match row.action {
        Action::Request { is_read, .. } => is_read,
        Action::Blocked { attempt, .. } => attempt == Attempt::Read,
        Action::Changed { .. } | Action::Database(_) => does_less,
        _ => false,
    };
    rows.sort_by_key(|row| !can_be_declared(row));
    let (declarable, others) = rows.split_at(rows.partition_point(can_be_declared));
    let mut hints = hint_lines(declarable, Audience::Command, palette);
    let stand_in = others.iter().find_map(|row| match &row.action {
        Action::Blocked { attempt: Attempt::Connect, target } => {
            stand_in_hint(target, Some("--database app"))
        }
        Action::Blocked { attempt: Attempt::Create | Attempt::Write, .. } if does_less => {
            Some("for a log, --fixture DIR runs it in a copy, where --allow-write works".into())
        }
        _ => None,
    });
    hints.extend(stand_in.map(|hint| hint.replace('\n', "\n      ")));
    hints
}

pub(super) fn notes(check: &Table, palette: Palette) -> Vec<String> {
    let (dry, live) = (&check.trials[0], check.live());
    let mut notes = Vec::new();
    if let Some(dry) = check.breaching(Breach::DryFailed).next() {
        notes.extend(withheld(&dry.withheld, Audience::Command));
    }
    let was_refused_a_server = |trial: &Trial| {
        let mut actions = trial.effects.iter().map(|effect| &effect.action);
        actions.any(|action| matches!(action, Action::Blocked { attempt: Attempt::Connect, .. }))
    };
    if check.breaching(Breach::WentLive).any(was_refused_a_server) {
        notes.push(
            "note: the check uses no write or connect grant, so that no value can do harm".into(),
        );
    }
    match (live.breach(), &live.failure) {
        (None, Some(failure)) => notes.push(format!(
            "note: the live run {}, which alone may make its output differ; stub what it calls",
            failed(failure)
        )),
        (Some(_), _) if !live.allowed.is_empty() => {
            notes.push("note: --allow-write must leave out what the switch is there to stop".into())
        }
        _ => {}
    }
    let is_swapped = dry.breach() == Some(Breach::WentLive) && live.breach().is_some();
    let is_unheard = check.may_be_misplaced
        && (dry.failure.is_some() || dry.effect_count() == live.effect_count());
    match check.carrier {
        Carrier::Flag if is_swapped && live.value.is_none() => notes.push(format!(
            "if the flag is meant to make it live: {} in place of --flag",
            palette.advice("--live-flag")
        )),
        Carrier::Flag if is_unheard => notes
            .push("note: the flag went last; if it belongs elsewhere, write {flag} there".into()),
        Carrier::Variable if is_unheard => notes.push(
            "note: {value} in an argument with spaces is filled in only if there is no NAME".into(),
        ),
        _ => {}
    }
    notes.extend(
        check
            .missing
            .iter()
            .map(|&leeway| format!("if {}: {}", intent(leeway), palette.advice(leeway.option()))),
    );
    notes
}

fn intent(leeway: Leeway) -> &'static str {
    match leeway {
        Leeway::Bool => "it is meant to know other words for true and false",
        Leeway::AnyCase => "it is meant to ignore letter case or stray spaces",
        Leeway::FailSafe => "it is meant to stay dry under values that it does not know",
        Leeway::LiveByDefault => "it is meant to be live unless it is told otherwise",
    }
}
