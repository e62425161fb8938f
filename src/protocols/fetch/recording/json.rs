//! JSON as a list of tokens. A parser would change the order of fields and the digits of numbers.

use std::iter;

use serde::de::IgnoredAny;

/// Joined, they are `text` again. `None` unless that is a JSON object or array.
pub(super) fn tokens(mut text: &str) -> Option<impl Iterator<Item = &str>> {
    text.trim_start().strip_prefix(['{', '['])?;
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    Some(iter::from_fn(move || {
        let length = match text.bytes().next()? {
            b'"' => {
                let mut end = 1;
                while text.as_bytes()[end] != b'"' {
                    end += if text.as_bytes()[end] == b'\\' { 2 } else { 1 };
                }
                end + 1
            }
            _ => text.find(['"', '{', '}', '[', ']', ',', ':']).unwrap_or(text.len()).max(1),
        };
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    }))
}
