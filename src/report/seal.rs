//! The report on a sealed run.

use super::github::Annotation;
use super::hints::{grant_with, hint_lines};
use super::rows::{Row, fold};
use super::table::{shown, table};
use super::text::{counted, escape_controls};
use super::{Audience, Palette, database};
use crate::config::CONFIG_FILE;
use crate::config::credentials::has_dotenv_name;
use crate::formats::toml_string;
use crate::model::{Action, Attempt, Effect, Entries};
use crate::verdict::Verdict;

/// The parts of the list, in order.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Refused,
    RealFiles,
    PrivateCopies,
}

impl Part {
    fn of(effect: &Effect) -> Self {
        match &effect.action {
            Action::Changed { .. } => Self::RealFiles,
            Action::Database(it) if database::pattern(it).is_some() => Self::PrivateCopies,
            _ => Self::Refused,
        }
    }

    fn headline(self, name: &str, effects: &[&Effect]) -> String {
        match self {
            Self::Refused => {
                let count = counted(effects.iter().map(|effect| effect.times).sum(), "attempt");
                format!("the seal refused {count} by {name}")
            }
            Self::RealFiles => {
                format!("{name} changed or deleted {}", counted(effects.len() as u64, "real file"))
            }
            Self::PrivateCopies => format!("{name} wrote to private copies of SQLite files"),
        }
    }

    fn hints(self, rows: &[Row], fails: bool, palette: Palette) -> Vec<String> {
        match self {
            Self::Refused => {
                let mut hints = hint_lines(rows, Audience::Seal, palette);
                hints.extend(rows.iter().filter(|_| fails).find_map(dotenv_hint));
                hints
            }
            Self::RealFiles if fails => vec![write_hint(rows, palette)],
            Self::RealFiles | Self::PrivateCopies => Vec::new(),
        }
    }
}

fn dotenv_hint(row: &Row) -> Option<String> {
    let Action::Blocked { attempt: Attempt::Read, target } = &row.action else { return None };
    let name = target.rsplit('/').next().filter(|name| has_dotenv_name(name.as_ref()))?;
    let key = format!("decoy = {}", toml_string(name));
    Some(format!("to permit reading the twin: in {CONFIG_FILE}, under [defaults], {key}"))
}

/// Files that are folded into one row need their folder.
fn write_hint(rows: &[Row], palette: Palette) -> String {
    let to_grant = |row: &&Row| match &row.action {
        Action::Changed { path, .. } if row.effects.len() > 1 => {
            Some(toml_string(&path[..=path.split('*').next()?.rfind('/')?]))
        }
        Action::Changed { path, .. } => Some(toml_string(path)),
        _ => None,
    };
    let paths: Vec<_> = shown(rows, palette).iter().filter_map(to_grant).collect();
    let keys = palette.advice(&format!("write = [{}]", paths.join(", ")));
    format!("if that is intended: {}", grant_with(&keys))
}

/// What the seal refused during one run, and the real files that it let change.
pub(crate) fn refusals(name: &str, refusals: &Entries, palette: Palette) -> String {
    let (name, mut report) = (escape_controls(name), String::new());
    for part in [Part::Refused, Part::RealFiles, Part::PrivateCopies] {
        for (fails, consequence) in [(false, "fails nothing"), (true, "fails the run")] {
            let belongs = |effect: &&Effect| Part::of(effect) == part && effect.permitted != fails;
            let effects: Vec<_> = refusals.kept.iter().filter(belongs).collect();
            if effects.is_empty() {
                continue;
            }
            let headline =
                format!("dry-test: {}, which {consequence}", part.headline(&name, &effects));
            let rows = fold(&effects);
            let table = table(&rows, Audience::Seal, palette);
            report += &format!("{}\n\n{table}\n", palette.headline(&headline));
            let hints = part.hints(&rows, fails, palette);
            report.extend(hints.iter().map(|hint| format!("  {hint}\n")));
            report += if hints.is_empty() { "" } else { "\n" };
        }
    }
    if refusals.dropped > 0 {
        report += "dry-test: this list is full and may lack entries, which fails the run\n";
    }
    report
}

/// For what the seal and the audit found. A runner's own failures are for it to annotate.
pub(crate) fn annotation_of_findings(title: &str, name: &str, verdict: &Verdict) -> String {
    let changed = verdict.observed.audits.iter().filter(|audited| !audited.is_unchanged);
    let mut report: String =
        changed.flat_map(|audited| &audited.lines).map(|line| format!("{line}\n")).collect();
    report += &refusals(name, &verdict.observed.effects, Palette::PLAIN);
    match report.is_empty() {
        true => report,
        false => {
            Annotation { fails: !verdict.is_clean(), ..Annotation::error(title, &report) }.line()
        }
    }
}
