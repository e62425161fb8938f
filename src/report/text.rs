//! Small pieces of wording.

pub(crate) use crate::printable::{escape_controls, is_unprintable};

/// Such as `1,412 rows`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub(super) fn grouped(count: u64) -> String {
    if count < 1000 {
        count.to_string()
    } else {
        format!("{},{:03}", grouped(count / 1000), count % 1000)
    }
}

pub(super) fn shortened(text: &str, longest: usize) -> String {
    text.char_indices()
        .nth(longest)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
