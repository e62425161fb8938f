//! An audit's findings as text.

use std::fmt;

use super::Palette;
use super::diff::line_diff;
use super::text::{counted, escape_controls, shortened};
use crate::model::audit::{
    Audited, ColumnChange, Diff, Edit, Extent, Finding, RowChange, SchemaChange, TableDiff, Value,
};

/// Longer values are cut, so that one document does not bury the report.
const LONGEST_TEXT: usize = 120;
const LONGEST_BYTES: usize = 32;

pub(crate) fn worded(finding: Finding) -> Audited {
    let is_unchanged = finding.diff.is_unchanged();
    Audited { name: finding.name.clone(), is_unchanged, lines: lines(&finding), finding }
}

/// A line that sums the source up, then its changes, indented.
pub(crate) fn lines(finding: &Finding) -> Vec<String> {
    let mut scope = extent(&finding.diff.read);
    if !finding.left_out.is_empty() {
        scope += &format!("; left out: {}", finding.left_out.join(", "));
    }
    let mut lines = vec![format!("audited: {} {} ({scope})", finding.name, state(&finding.diff))];
    lines.extend(changes(&finding.diff));
    if finding.shared_blame && !finding.diff.is_unchanged() {
        lines.push("  the blame is shared: other tests ran at the same time".into());
    }
    lines.iter().map(|line| escape_controls(line)).collect()
}

impl fmt::Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({})", state(self), extent(&self.read))?;
        changes(self).iter().try_for_each(|line| write!(out, "\n{}", escape_controls(line)))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("NULL"),
            Self::Integer(number) => write!(out, "{number}"),
            Self::Real(number) => write!(out, "{:?}", number.0),
            Self::Text(text) => out.write_str(&quoted(text)),
            Self::Bytes(bytes) => {
                out.write_str("x'")?;
                bytes.iter().take(LONGEST_BYTES).try_for_each(|byte| write!(out, "{byte:02x}"))?;
                out.write_str(if bytes.len() > LONGEST_BYTES { "'..." } else { "'" })
            }
        }
    }
}

fn state(diff: &Diff) -> &'static str {
    if diff.is_unchanged() { "unchanged" } else { "changed" }
}

fn extent(read: &Extent) -> String {
    match read {
        Extent::Folder { files } => counted(*files, "file"),
        Extent::Keys { keys } => counted(*keys, "key"),
        Extent::Database { tables, rows } => {
            format!("{}, {}", counted(tables.len() as u64, "table"), counted(*rows, "row"))
        }
    }
}

fn changes(diff: &Diff) -> Vec<String> {
    let tables = diff.tables.iter().flat_map(table_lines);
    tables.chain(diff.schema.iter().flat_map(schema_lines)).collect()
}

fn table_lines(table: &TableDiff) -> Vec<String> {
    let counts = [
        (table.added, Edit::Added),
        (table.removed, Edit::Removed),
        (table.changed, Edit::Changed),
    ];
    let summary: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, edit)| format!("{count} {}", verb(*edit)))
        .collect();
    let mut lines = vec![format!("  {}: {}", table.name, summary.join(", "))];
    for row in &table.rows {
        lines.push(row_line(row));
        for ColumnChange { name, before, after } in &row.columns {
            if let (Some(Value::Text(before)), Some(Value::Text(after))) = (before, after) {
                lines.extend(long_text_diff(name, before, after));
            }
        }
    }
    let unlisted = table.added + table.removed + table.changed - table.rows.len() as u64;
    if unlisted > 0 {
        lines.push(format!("    and {unlisted} more"));
    }
    lines
}

fn row_line(row: &RowChange) -> String {
    format!("    {:<8} {}", verb(row.edit), row_values(row, " = "))
}

/// Its key, with `link` between each name and value, and then its other columns.
pub(super) fn row_values(row: &RowChange, link: &str) -> String {
    let key: Vec<_> = row.key.iter().map(|(name, value)| format!("{name}{link}{value}")).collect();
    let key = if key.is_empty() { "a row without a key".to_owned() } else { key.join(", ") };
    let columns: Vec<_> = row
        .columns
        .iter()
        .filter(|column| row.key.iter().all(|(name, _)| *name != column.name))
        .filter_map(|column| column_text(column, row.edit))
        .collect();
    let separator = if columns.is_empty() { "" } else { ": " };
    format!("{key}{separator}{}", columns.join(", "))
}

fn column_text(column: &ColumnChange, edit: Edit) -> Option<String> {
    let name = &column.name;
    match (&column.before, &column.after) {
        (Some(before), Some(after)) => Some(format!("{name} {before} -> {after}")),
        (Some(value), None) | (None, Some(value)) => Some(format!("{name} {value}")),
        (None, None) => (edit == Edit::Changed).then(|| name.clone()),
    }
}

fn schema_lines(change: &SchemaChange) -> Vec<String> {
    let definitions: Vec<_> =
        change.before.iter().chain(&change.after).map(|d| quoted(d)).collect();
    let separator = if definitions.is_empty() { "" } else { ": " };
    let SchemaChange { kind, name, edit, columns, before, after } = change;
    let columns = columns.iter().map(|(column, edit)| format!(", column {column} {}", verb(*edit)));
    let columns: String = columns.collect();
    let line =
        format!("  {kind} {name} {}{columns}{separator}{}", verb(*edit), definitions.join(" -> "));
    let diff = before.iter().zip(after).flat_map(|(old, new)| long_text_diff(name, old, new));
    [line].into_iter().chain(diff).collect()
}

/// Shows a change that cutting the texts could hide. SQL and JSON break well after their commas.
fn long_text_diff(name: &str, before: &str, after: &str) -> Vec<String> {
    if [before, after].iter().all(|text| text.chars().nth(LONGEST_TEXT).is_none()) {
        return Vec::new();
    }
    let [before, after] = [before, after].map(|text| text.replace(",\n", ",").replace(',', ",\n"));
    let diff = line_diff(&before, &after, Palette::PLAIN).into_iter();
    let diff = diff.map(|line| format!("        {}", shortened(&line, LONGEST_TEXT)));
    [format!("      {name} (< before, > after):")].into_iter().chain(diff).collect()
}

fn verb(edit: Edit) -> &'static str {
    match edit {
        Edit::Added => "added",
        Edit::Removed => "removed",
        Edit::Changed => "changed",
    }
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_TEXT) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
