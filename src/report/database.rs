//! Words and hints for the effects on a database.

use super::audit::row_values;
use super::content::{Excerpts, wrapped};
use super::text::{counted, shortened};
use crate::config::CONFIG_FILE;
use crate::config::ports::engine_of_destination;
use crate::model::audit::{Edit, Extent};
use crate::model::{Actor, DatabaseChange, DatabaseEffect, Statement};

const SHOWN_ROWS: usize = 3;
const LONGEST_LINE: usize = 160;
/// A longer statement follows its subject, so that the table stays within 100 columns.
const LONGEST_IN_SUBJECT: usize = 56;

pub(super) fn label(effect: &DatabaseEffect) -> &'static str {
    match effect.change {
        DatabaseChange::Rows { edit, .. } | DatabaseChange::Schema { edit, .. } => match edit {
            Edit::Added => "added",
            Edit::Changed => "changed",
            Edit::Removed => "deleted",
        },
        DatabaseChange::Unread { .. } => "changed",
        DatabaseChange::Undone { .. } => "wrote",
        DatabaseChange::Notified { .. } => "sent",
        DatabaseChange::Stopped { .. } => "blocked",
    }
}

pub(super) fn subject(
    DatabaseEffect { database, change, statements, .. }: &DatabaseEffect,
) -> String {
    // A file's name may hold a dot already.
    let within =
        |name: &str| format!("{database}{}{name}", if database.contains('.') { ':' } else { '.' });
    match change {
        DatabaseChange::Rows { table, edit, count, are_keys, .. } => {
            let rows = counted(*count, if *are_keys { "key" } else { "row" });
            let link = match edit {
                Edit::Added => "to",
                Edit::Changed => "in",
                Edit::Removed => "from",
            };
            format!("{rows} {link} {}", within(table))
        }
        DatabaseChange::Schema { kind, name, .. } => format!("{kind} {}", within(name)),
        DatabaseChange::Unread { .. } => database.clone(),
        DatabaseChange::Undone { name } if name.is_empty() => {
            format!("to {database}, leaving it as it was")
        }
        DatabaseChange::Undone { name } if name == Extent::ANY_TABLE => {
            format!("to all of {database}")
        }
        DatabaseChange::Undone { name } => format!("to {}, leaving it as it was", within(name)),
        DatabaseChange::Notified { channel, .. } => format!("a message on {}", within(channel)),
        DatabaseChange::Stopped { .. } => {
            let text = statements.first().map(|first| one_line(&first.text)).unwrap_or_default();
            format!("in {database}: {}", shortened(&text, LONGEST_IN_SUBJECT))
        }
    }
}

/// The lines below the subject. `by` is the program that the subject's line names.
pub(super) fn details(effect: &DatabaseEffect, by: &Actor, excerpts: &mut Excerpts) -> Vec<String> {
    let statement = |Statement { text, by: own }: &Statement| match own.0.first() {
        Some(program) if own != by => format!("{}  ({program})", one_line(text)),
        _ => one_line(text),
    };
    let mut lines: Vec<_> =
        effect.statements.iter().flat_map(|it| wrapped(&statement(it))).collect();
    match &effect.change {
        DatabaseChange::Rows { count, first, .. } => {
            let shown = first.iter().take(if excerpts.palette.is_verbose {
                usize::MAX
            } else {
                SHOWN_ROWS
            });
            let hidden = count - shown.len() as u64;
            lines.extend(shown.map(|row| excerpts.fitted(&row_values(row, " "))));
            lines
                .extend((hidden > 0).then(|| format!("and {} more", super::text::grouped(hidden))));
        }
        DatabaseChange::Notified { payload, .. } if !payload.is_empty() => {
            lines.push(format!("payload {:?}", shortened(payload, LONGEST_LINE)));
        }
        DatabaseChange::Stopped { reason } | DatabaseChange::Unread { reason } => {
            let is_short =
                |it: &Statement| one_line(&it.text).chars().count() <= LONGEST_IN_SUBJECT;
            if effect.statements.iter().all(is_short) {
                lines.clear();
            }
            lines.push(one_line(reason));
        }
        _ => {}
    }
    lines
}

fn one_line(text: &str) -> String {
    shortened(&text.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_LINE)
}

/// The pattern of `allow_write` that permits it. Nothing permits a statement that was stopped.
pub(super) fn pattern(DatabaseEffect { database, change, .. }: &DatabaseEffect) -> Option<String> {
    let name = match change {
        DatabaseChange::Rows { table: name, .. }
        | DatabaseChange::Schema { name, .. }
        | DatabaseChange::Undone { name }
        | DatabaseChange::Notified { channel: name, .. } => name,
        DatabaseChange::Unread { .. } => "",
        DatabaseChange::Stopped { .. } => return None,
    };
    Some(
        glob::Pattern::escape(&format!("{database}:{name}"))
            + if name.is_empty() { "*" } else { "" },
    )
}

/// For a refused connection to a database's usual port or socket: the ways that can write nothing
/// real. `option` is how a test or a command names a throwaway.
pub(super) fn stand_in_hint(destination: &str, option: Option<&str>) -> Option<String> {
    let (engine, is_usual) = engine_of_destination(destination)?;
    let engine = engine.key();
    let query = format!(
        "to read the real one, put its URL in AUDIT_URL, and in {CONFIG_FILE}\n\
         [[audit]]\nname = \"prod\"\n{engine} = \"env:AUDIT_URL\"\nwhen = \"asked\"\n\
         [[grant]]\nreason = \"reads production\"\nquery = \"prod\""
    );
    let Some(option) = option else { return Some(query) };
    let at = if is_usual { String::new() } else { format!("\nat = {destination:?}") };
    Some(format!(
        "for a throwaway, {option} and in {CONFIG_FILE}\n\
         [[database]]\nname = \"app\"\nengine = \"{engine}\"{at}\nor {query}"
    ))
}
