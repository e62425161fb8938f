//! How two texts differ, line by line.

use pretty_assertions::StrComparison;

use super::Palette;
use super::text::escape_controls;

const CONTEXT_LINES: usize = 3;
const MOST_SHOWN: usize = 30;
/// The time and memory of a comparison grow with the square of this.
const MOST_COMPARED: usize = 500;

/// From just before the first difference. `<` marks the lines of `old`, and `>` those of `new`.
pub(super) fn line_diff(old: &str, new: &str, palette: Palette) -> Vec<String> {
    let same = old.lines().zip(new.lines()).take_while(|(old, new)| old == new).count();
    let [old, new] = [old, new].map(|text| {
        let lines = text.lines().skip(same.saturating_sub(CONTEXT_LINES)).take(MOST_COMPARED);
        lines.map(escape_controls).collect::<Vec<_>>().join("\n")
    });
    let diff = StrComparison::new(&old, &new).to_string();
    // The first line is a legend.
    let lines = diff.lines().skip(1).take(MOST_SHOWN);
    lines
        .map(|line| if palette.is_coloured { line.to_owned() } else { without_colour(line) })
        .collect()
}

/// pretty_assertions always colours.
fn without_colour(line: &str) -> String {
    let mut parts = line.split('\x1b');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |plain, part| plain + part.split_once('m').map_or("", |(_, text)| text))
}
