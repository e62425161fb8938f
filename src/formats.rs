//! JSON and TOML as text, for reports and recordings. A parser or a serialiser would change the
//! order of fields, the digits of numbers and the layout.

use std::iter;

use crate::printable::is_unprintable;

/// Each string, bracket, comma and colon, and the runs between them. Joined, they are `text` again,
/// even if that is no valid JSON.
pub(crate) fn json_tokens(mut text: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let bytes = text.as_bytes();
        let length = match bytes.first()? {
            b'"' => {
                let mut end = 1;
                while end < bytes.len() && bytes[end] != b'"' {
                    end += if bytes[end] == b'\\' { 2 } else { 1 };
                }
                bytes.len().min(end + 1)
            }
            _ => text.find(['"', '{', '}', '[', ']', ',', ':']).unwrap_or(text.len()).max(1),
        };
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    })
}

/// Whether this is a valid JSON object or array.
pub(crate) fn is_json_document(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

pub(crate) fn toml_string(text: &str) -> String {
    format!("\"{}\"", toml_escaped(text).replace('"', "\\\""))
}

/// Escapes all but quotes. Rust's own escapes, such as `\u{7f}`, are not TOML's.
pub(crate) fn toml_escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\\' | '\n' | '\r' | '\t' => escaped.extend(letter.escape_default()),
            _ if !is_unprintable(letter) => escaped.push(letter),
            ..='\u{ffff}' => escaped += &format!("\\u{:04x}", u32::from(letter)),
            _ => escaped += &format!("\\U{:08x}", u32::from(letter)),
        }
    }
    escaped
}
