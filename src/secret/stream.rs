//! Redaction of output that arrives in pieces.

use std::mem;

use super::Redactor;
use super::redactor::{Scope, hide};
use super::shapes::LONGEST_LEAD;

/// Output that might still become a secret is let go at this size.
const MOST_HELD: usize = 64 << 10;

/// One output stream. It holds back only what could be the start of a secret.
#[derive(Default)]
pub(crate) struct Stream {
    /// The end of what was shown, which may name the next value, and then what is held back.
    recent: Vec<u8>,
    shown: usize,
    scope: Scope,
}

impl Stream {
    pub fn new() -> Self {
        Self::default()
    }

    /// For a program's data, which must arrive byte for byte but for secrets known by value.
    pub fn of_data() -> Self {
        Self { scope: Scope::Known, ..Self::default() }
    }

    /// Takes the next bytes, and gives what can be shown now.
    pub fn push(&mut self, redactor: &Redactor, bytes: &[u8]) -> Vec<u8> {
        self.recent.extend_from_slice(bytes);
        let found = redactor.find(&self.recent, self.scope);
        let held = found.unfinished.filter(|start| self.recent.len() - start <= MOST_HELD);
        let mut end = held.unwrap_or(self.recent.len());
        if let Some(split) = found.secrets.iter().find(|at| at.start < end && end < at.end) {
            end = split.start;
        }
        let end = end.max(self.shown);
        let output = hide(&self.recent, &found.secrets, self.shown..end);
        self.shown = end.min(LONGEST_LEAD);
        self.recent.drain(..end - self.shown);
        output
    }

    /// Gives what was still held back.
    pub fn finish(&mut self, redactor: &Redactor) -> Vec<u8> {
        let (recent, shown) = (mem::take(&mut self.recent), mem::take(&mut self.shown));
        if shown == recent.len() {
            return Vec::new();
        }
        hide(&recent, &redactor.find(&recent, self.scope).secrets, shown..recent.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn redactor() -> Redactor {
        let redactor = Redactor::new();
        redactor.learn("sk_live_123456");
        redactor
    }

    #[test]
    fn a_prompt_shows_at_once() {
        for prompt in ["Continue? [y/N] ", "Password: ", "50%\r"] {
            assert_eq!(Stream::new().push(&redactor(), prompt.as_bytes()), prompt.as_bytes());
        }
    }

    #[test]
    fn the_start_of_a_secret_waits_for_what_follows() {
        let (redactor, mut stream) = (redactor(), Stream::new());
        assert_eq!(stream.push(&redactor, b"a sk_li"), b"a ");
        assert_eq!(stream.push(&redactor, b"ght sk_live"), b"sk_light ");
        assert_eq!(stream.finish(&redactor), b"sk_live");
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn where_the_pieces_break_makes_no_difference(
            parts in prop::collection::vec(prop::sample::select(&[
                "sk_live_123456", "sk_live_", " ", "\n", "é", "x://ann:pw@host ", "?token=abc&",
                "\nCookie: a=b\n", r#" {"secret": "a\"b"} "#, "http://host:80/",
                " --password pw ", " api_key: 'k' ", " https://chat.test/bot1:abc/send ",
            ][..]), 0..40),
            size in 1..30usize,
        ) {
            let (redactor, mut stream, text) = (redactor(), Stream::new(), parts.concat());
            let pieces = text.as_bytes().chunks(size);
            let mut shown: Vec<u8> = pieces.flat_map(|p| stream.push(&redactor, p)).collect();
            shown.extend(stream.finish(&redactor));
            let whole = [stream.push(&redactor, text.as_bytes()), stream.finish(&redactor)].concat();
            prop_assert_eq!(String::from_utf8(shown).unwrap(), String::from_utf8(whole).unwrap());
        }
    }
}
