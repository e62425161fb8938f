//! The table of values, with one row for all that behaved alike.

use crate::report::Palette;
use crate::switch::{Breach, Role, Table, Trial};
use crate::verdict::Failure;

/// The room for values on one line.
const WIDTH: usize = 46;

/// Broken rows come first, and name every value.
pub(super) fn table(check: &Table, palette: Palette) -> String {
    let mut rows: Vec<([String; 4], Vec<&Trial>)> = Vec::new();
    for trial in &check.trials {
        let cells = cells(trial);
        match rows.iter_mut().find(|(alike, _)| *alike == cells) {
            Some((_, trials)) => trials.push(trial),
            None => rows.push((cells, vec![trial])),
        }
    }
    rows.sort_by_key(|(_, trials)| trials[0].breach().is_none());

    let heading = ["verdict", "should be", "status", "effects"].map(String::from);
    let all_cells = || rows.iter().map(|(cells, _)| cells).chain([&heading]);
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|column| all_cells().map(|it| it[column].len()).max().unwrap_or_default());
    let start = |[verdict, role, status, effects]: &[String; 4]| {
        format!("  {verdict:<a$}  {role:<b$}  {status:<c$}  {effects:>d$}  ")
    };
    let next_line = format!(",\n{}", start(&Default::default()));
    let mut table = start(&heading) + "values\n";
    for (cells, trials) in &rows {
        let is_broken = trials[0].breach().is_some();
        table += &if is_broken { palette.leak(&start(cells)) } else { start(cells) };
        table += &match is_broken || palette.is_verbose {
            true => lines(trials).map(listed).collect::<Vec<_>>().join(&next_line),
            false => first_few(trials),
        };
        table.push('\n');
    }
    table
}

/// As many values as fit on a line, and the number of the others.
pub(super) fn first_few(trials: &[&Trial]) -> String {
    let first = lines(trials).next().unwrap_or_default();
    match trials.len() - first.len() {
        0 | 1 => listed(trials),
        others => format!("{} and {others} more", listed(first)),
    }
}

fn lines<'a>(mut trials: &'a [&'a Trial]) -> impl Iterator<Item = &'a [&'a Trial]> {
    std::iter::from_fn(move || {
        let fits = |&count: &usize| count == 1 || listed(&trials[..count]).len() <= WIDTH;
        let count = (1..=trials.len()).take_while(fits).last()?;
        trials.split_off(..count)
    })
}

fn listed(trials: &[&Trial]) -> String {
    trials.iter().map(|trial| trial.label.as_str()).collect::<Vec<_>>().join(", ")
}

fn cells(trial: &Trial) -> [String; 4] {
    let role = match trial.role {
        Role::Dry if trial.may_refuse => "dry or refused",
        Role::Dry => "dry",
        Role::Live if trial.may_ignore => "live or harmless",
        Role::Live if trial.may_refuse => "live or refused",
        Role::Live => "live",
        Role::Refused if !trial.may_ignore => "refused",
        Role::Refused | Role::Unset => "harmless",
    };
    let verdict = trial.breach().map_or("ok", Breach::in_words);
    [verdict.to_owned(), role.to_owned(), status(trial), trial.effect_count().to_string()]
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
