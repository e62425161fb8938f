//! Makes users' text safe to print.

/// Keeps users' text from steering the terminal, forging a line, or passing for other text.
pub(crate) fn escape_controls(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for letter in line.chars() {
        match letter {
            _ if letter.is_control() => escaped.extend(letter.escape_debug()),
            _ if is_unprintable(letter) => escaped.extend(letter.escape_unicode()),
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// A path for a message.
pub(crate) fn shown(path: &std::path::Path) -> String {
    escape_controls(&path.to_string_lossy())
}

/// Unicode's controls, format characters, line separators and other characters that show as nothing.
/// The two selectors that follow ordinary emoji are left out.
pub(crate) fn is_unprintable(letter: char) -> bool {
    letter.is_control()
        || matches!(
            u32::from(letter),
            0xAD | 0x34F | 0x600..=0x605 | 0x61C | 0x6DD | 0x70F | 0x890 | 0x891 | 0x8E2
                | 0x115F | 0x1160 | 0x17B4 | 0x17B5 | 0x180B..=0x180F | 0x200B..=0x200F
                | 0x2028..=0x202E | 0x2060..=0x206F | 0x3164 | 0xFE00..=0xFE0D | 0xFEFF | 0xFFA0
                | 0xFFF0..=0xFFFB | 0x110BD | 0x110CD | 0x13430..=0x1343F | 0x1BCA0..=0x1BCA3
                | 0x1D173..=0x1D17A | 0xE0000..=0xE0FFF
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_reorders_hides_or_breaks_text_is_escaped() {
        let name =
            "a\u{202e}b\u{2066}\u{61c}\u{200b}\u{feff}\u{ad}\u{2028}\u{3164}\u{e0041}\u{85}\n";
        let shown =
            r"a\u{202e}b\u{2066}\u{61c}\u{200b}\u{feff}\u{ad}\u{2028}\u{3164}\u{e0041}\u{85}\n";
        assert_eq!(escape_controls(name), shown);
    }

    #[test]
    fn every_script_stays_as_it_is() {
        let name = "cafe\u{301} שלום مرحبا हिन्दी 日本語\u{3000}❤\u{fe0f} \"a\\b\"";
        assert_eq!(escape_controls(name), name);
    }
}
