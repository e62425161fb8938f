//! Small pieces of wording.

/// Such as `1,412 rows`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

fn grouped(count: u64) -> String {
    if count < 1000 {
        count.to_string()
    } else {
        format!("{},{:03}", grouped(count / 1000), count % 1000)
    }
}

/// Keeps users' text from steering the terminal, or forging a line.
pub(crate) fn escape_controls(line: &str) -> String {
    let escape = |letter: char| {
        if letter.is_control() { letter.escape_debug().to_string() } else { letter.into() }
    };
    line.chars().map(escape).collect()
}

pub(super) fn shortened(text: &str, longest: usize) -> String {
    text.char_indices()
        .nth(longest)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
