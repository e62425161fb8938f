//! Takes the secrets out of what is recorded, and leaves it well formed.

use crate::config::stubs::HttpResponse;
use crate::formats::{is_json_document, json_tokens};
use crate::secret::{REDACTED, Redactor, holds_private_key, is_secret_field, looks_secret};

/// Reports' own word has angle brackets, which would break a URL or XML on replay.
pub(super) const HIDDEN: &str = "REDACTED";

pub(super) struct Scrubber<'a>(&'a Redactor);

impl<'a> Scrubber<'a> {
    /// A secret that one reply names may turn up without its name elsewhere, so all are learnt first.
    pub fn new<'b>(
        redactor: &'a Redactor,
        replies: impl Iterator<Item = &'b HttpResponse>,
    ) -> Self {
        for reply in replies {
            for (name, value) in &reply.headers {
                let cookie = value.split(';').next().and_then(|cookie| cookie.split_once('='));
                let cookie = cookie.filter(|_| name == "set-cookie");
                redactor.withhold(name, cookie.map_or(value, |(_, value)| value));
            }
            edit_strings(str::from_utf8(&reply.body).unwrap_or_default(), |name, value| {
                // Anything shorter may be a word.
                if value.len() >= 16 {
                    redactor.withhold(name, value);
                }
                value.to_owned()
            });
        }
        Self(redactor)
    }

    pub fn text(&self, text: &str) -> String {
        self.0.text(text).replace(REDACTED, HIDDEN)
    }

    pub fn field(&self, name: &str, value: &str) -> String {
        let is_secret = (looks_secret(name) && !value.is_empty()) || holds_private_key(value);
        if is_secret { HIDDEN.into() } else { self.text(value) }
    }

    pub fn body(&self, body: &str) -> String {
        edit_strings(body, |name, value| self.field(name, value))
            .unwrap_or_else(|| self.0.markup(body).replace(REDACTED, HIDDEN))
    }

    pub fn binary(&self, body: &[u8]) -> Vec<u8> {
        let chunks = body.utf8_chunks();
        chunks.flat_map(|it| [self.text(it.valid()).as_bytes(), it.invalid()].concat()).collect()
    }
}

/// Gives each string of a JSON text to `edit`, with the name of the outermost field around it that
/// is named like a secret, if any. All that is not edited stays byte for byte.
fn edit_strings(text: &str, edit: impl Fn(&str, &str) -> String) -> Option<String> {
    let mut edited = String::with_capacity(text.len());
    // For each open object or array, the secret name of the field that is being read.
    let mut names: Vec<Option<String>> = Vec::new();
    let mut tokens = is_json_document(text).then(|| json_tokens(text))?.peekable();
    while let Some(token) = tokens.next() {
        match token {
            "{" | "[" => names.push(None),
            "}" | "]" => drop(names.pop()),
            _ => {}
        }
        if !token.starts_with('"') {
            edited += token;
            continue;
        }
        let value: String = serde_json::from_str(token).unwrap_or_else(|_| token.to_owned());
        let blank = tokens.next_if(|next| next.trim().is_empty()).unwrap_or_default();
        let new = if tokens.peek() == Some(&":") {
            *names.last_mut()? = is_secret_field(&value).then(|| value.clone());
            edit("", &value)
        } else {
            edit(names.iter().flatten().next().map_or("", String::as_str), &value)
        };
        edited += &if new == value { token.into() } else { serde_json::to_string(&new).ok()? };
        edited += blank;
    }
    Some(edited)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(r#"{"z":1.10, "key" : "a\/b","n":null}"#, r#"{"z":1.10, "key" : "a\/b","n":null}"#)]
    #[case(r#"{"token":"a\"b","n":"c"}"#, r#"{"token":"REDACTED","n":"c"}"#)]
    #[case(r#"[{"auth":{"v":["a"]}},"b"]"#, r#"[{"auth":{"v":["REDACTED"]}},"b"]"#)]
    #[case(r#"{"url":"https://a.test/?sig=x"}"#, r#"{"url":"https://a.test/?sig=REDACTED"}"#)]
    #[case(
        "<Key>a</Key><SessionToken>b</SessionToken>",
        "<Key>a</Key><SessionToken>REDACTED</SessionToken>"
    )]
    #[case("access_token=abc&scope=a", "access_token=REDACTED&scope=a")]
    fn only_the_secrets_change(#[case] body: &str, #[case] scrubbed: &str) {
        assert_eq!(Scrubber(&Redactor::new()).body(body), scrubbed);
    }
}
