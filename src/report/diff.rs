//! How two texts differ, line by line.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::Palette;
use super::text::escape_controls;

pub(super) const CONTEXT_LINES: usize = 3;
const MOST_SHOWN: usize = 30;
/// After this long the diff is still right, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_millis(200);

fn compare<'a>(old: &'a str, new: &'a str) -> TextDiff<'a, 'a, 'a, str> {
    TextDiff::configure().timeout(PATIENCE).diff_lines(old, new)
}

/// The hunks of a unified diff.
pub(super) fn unified(old: &str, new: &str, context: usize) -> String {
    compare(old, new).unified_diff().context_radius(context).to_string()
}

/// From just before the first difference. `<` marks the lines of `old`, and `>` those of `new`.
pub(super) fn line_diff(old: &str, new: &str, palette: Palette) -> Vec<String> {
    let diff = compare(old, new);
    let same = diff.iter_all_changes().take_while(|it| it.tag() == ChangeTag::Equal).count();
    let changes = diff.iter_all_changes().skip(same.saturating_sub(CONTEXT_LINES));
    let line = |change: similar::Change<&str>| {
        let text = escape_controls(change.value().lines().next().unwrap_or_default());
        match change.tag() {
            ChangeTag::Equal => format!(" {text}"),
            ChangeTag::Delete => palette.removed(&format!("<{text}")),
            ChangeTag::Insert => palette.added(&format!(">{text}")),
        }
    };
    changes.take(MOST_SHOWN).map(line).collect()
}
