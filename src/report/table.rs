//! The numbered list of effects.

use std::collections::HashMap;

use super::content::Excerpts;
use super::diff::line_diff;
use super::rows::{Row, label, subject, with_times};
use super::text::{counted, escape_controls, shortened};
use super::{Audience, Palette};
use crate::model::{Action, Difference};

/// For each label, so that a flood of one kind does not hide another.
const MOST_ROWS: usize = 10;
const SUBJECT_WIDTH: usize = 41;
const LONGEST_SUBJECT: usize = 300;

/// The rows that the table shows, in the order of their numbers.
pub(super) fn shown<'a>(rows: &'a [Row<'a>], palette: Palette) -> Vec<&'a Row<'a>> {
    let mut counts = HashMap::<_, usize>::new();
    let has_room = |row: &&Row| {
        let count =
            counts.entry((label(&row.action), std::mem::discriminant(&row.action))).or_default();
        *count += 1;
        *count <= MOST_ROWS || palette.is_verbose
    };
    rows.iter().filter(has_room).collect()
}

pub(super) fn table(rows: &[Row], audience: Audience, palette: Palette) -> String {
    let shown = shown(rows, palette);
    let subjects: Vec<_> = shown
        .iter()
        .map(|row| {
            with_times(shortened(&subject(&row.action), LONGEST_SUBJECT), row.times)
                + &whereabouts(row, audience)
        })
        .collect();
    let width = subjects
        .iter()
        .map(|subject| subject.chars().count() + 2)
        .filter(|&width| width <= 70)
        .fold(SUBJECT_WIDTH, usize::max);
    let (mut table, mut excerpts) = (String::new(), Excerpts::new(palette, shown.len()));
    for (index, (row, subject)) in shown.iter().zip(subjects).enumerate() {
        let label = palette.leak(&format!("{:<9}", label(&row.action)));
        let by = escape_controls(&row.first.by.0.join(" <- "));
        let line =
            format!("{:>3}  {label} {:<width$}{}", index + 1, subject + "  ", palette.detail(&by));
        table += &format!("{}\n", line.trim_end());
        for detail in details(row, &mut excerpts).into_iter().chain(contents(row, &mut excerpts)) {
            table += &format!("{:1$}{detail}\n", "", if detail.is_empty() { 0 } else { 15 });
        }
    }
    let hidden = rows.iter().map(|row| row.times).sum::<u64>()
        - shown.iter().map(|row| row.times).sum::<u64>();
    if hidden > 0 {
        table += &format!("     and {}\n", counted(hidden, "more effect"));
    }
    if hidden > 0 || excerpts.has_cut {
        table += &format!(
            "     {}\n",
            palette.detail(&format!("({} shows the rest)", palette.verbose_switch))
        );
    }
    table
}

fn whereabouts(row: &Row, audience: Audience) -> String {
    let Some(cache) = row.caches().pop() else { return which_home(&row.action, audience).into() };
    let folder = if cache.place.starts_with('~') { "scratch home" } else { "temp folder" };
    let count = row.effects.iter().map(|effect| effect.times).sum();
    format!(" ({} in the {folder})", counted(count, "path"))
}

/// Both homes are written `~`, as grants and globs have them.
fn which_home(action: &Action, audience: Audience) -> &'static str {
    match action {
        Action::Blocked { target, .. } if target.starts_with("~/") => " (real home)",
        Action::Changed { path, .. } if path.starts_with("~/") => match audience {
            Audience::Seal => " (real home)",
            _ => " (scratch home)",
        },
        _ => "",
    }
}

fn details(row: &Row, excerpts: &mut Excerpts) -> Vec<String> {
    let palette = excerpts.palette;
    let mut lines = match &row.action {
        Action::Request { credentials, .. } => {
            credentials.iter().map(|name| format!("{name}: <redacted>")).collect()
        }
        Action::Database(effect) => super::database::details(effect, &row.first.by, excerpts),
        Action::Connection { problem, .. } => vec![problem.clone()],
        Action::UntrustedCertificate { .. } => {
            vec!["the client did not trust the sink's certificate".to_owned()]
        }
        _ => Vec::new(),
    };
    lines.extend(row.decoys.iter().map(|name| format!("carried the decoy {name}")));
    let mut lines: Vec<_> = lines.iter().map(|line| escape_controls(line)).collect();
    if let Action::Request { nearest: Some(nearest), .. }
    | Action::Mail { nearest: Some(nearest), .. } = &row.action
    {
        lines.push(format!("nearest: {}", escape_controls(&nearest.rule)));
        lines.extend(nearest.differences.iter().flat_map(|it| difference_lines(it, palette)));
    }
    lines
}

/// A short report shows only the first of the row's contents.
fn contents(row: &Row, excerpts: &mut Excerpts) -> Vec<String> {
    let all = row.effects.iter().flat_map(|it| it.content.iter().map(move |one| (*it, one)));
    let mut all: Vec<_> = all.collect();
    all.dedup_by(|later, earlier| later.1 == earlier.1);
    let is_alone = all.len() == 1;
    let mut lines = Vec::new();
    for (index, (effect, content)) in all.into_iter().enumerate() {
        if index > 0 && !excerpts.palette.is_verbose {
            excerpts.has_cut = true;
            break;
        }
        if !is_alone {
            let heading = match (effect.action == row.action, index) {
                (true, 0) => "first:".to_owned(),
                (true, _) => "then:".to_owned(),
                (false, _) => excerpts.fitted(&format!("{}:", subject(&effect.action))),
            };
            lines.push(excerpts.palette.detail(&heading));
        }
        lines.extend(excerpts.lines(content));
    }
    lines
}

fn difference_lines(
    Difference { part, expected, actual }: &Difference,
    palette: Palette,
) -> Vec<String> {
    if !expected.contains('\n') && !actual.contains('\n') {
        return vec![escape_controls(&format!(
            "  {part} differs: expected {expected}, got {actual}"
        ))];
    }
    let heading = format!("  {} differs (< expected, > got):", escape_controls(part));
    let diff = line_diff(expected, actual, palette).into_iter().map(|line| format!("    {line}"));
    [heading].into_iter().chain(diff).collect()
}
