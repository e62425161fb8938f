//! Commands as lines of text. Inline commands, files for `redis-cli` and `MONITOR` share this form.

use std::fmt::Write;

use super::{Words, number};

/// Splits a line as the server does. `None` if a quote is not closed, or not followed by a space.
pub(crate) fn split(mut line: &[u8]) -> Option<Words> {
    let mut words = Vec::new();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(words);
        }
        let mut word = Vec::new();
        while let Some(&byte) = line.split_off_first().filter(|byte| !byte.is_ascii_whitespace()) {
            if !matches!(byte, b'"' | b'\'') {
                word.push(byte);
                continue;
            }
            line = unquote(line, byte, &mut word)?;
            if line.first().is_some_and(|next| !next.is_ascii_whitespace()) {
                return None;
            }
        }
        words.push(word);
    }
}

/// Appends what comes before the closing `mark`, and gives what follows it.
fn unquote<'a>(mut text: &'a [u8], mark: u8, word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    loop {
        let (byte, rest) = match (mark, text) {
            (_, []) => return None,
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if digit(high).and(digit(low)).is_some() =>
            {
                ((digit(high)? * 16 + digit(low)?) as u8, rest)
            }
            (b'"', [b'\\', b'n', rest @ ..]) => (b'\n', rest),
            (b'"', [b'\\', b'r', rest @ ..]) => (b'\r', rest),
            (b'"', [b'\\', b't', rest @ ..]) => (b'\t', rest),
            (b'"', [b'\\', b'a', rest @ ..]) => (7, rest),
            (b'"', [b'\\', b'b', rest @ ..]) => (8, rest),
            (b'"', [b'\\', byte, rest @ ..]) | (_, [b'\\', byte @ b'\'', rest @ ..]) => {
                (*byte, rest)
            }
            (_, [byte, rest @ ..]) if *byte == mark => return Some(rest),
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

/// In double quotes, so that [`split`] gives it back. For ordinary text this is JSON too.
pub(crate) fn quoted(word: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in word.utf8_chunks() {
        let escaped = chunk.valid().replace('\\', "\\\\").replace('"', "\\\"");
        text += &escaped.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t");
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text + "\""
}

/// A command as a report shows it: its first `count` words, as one would type them.
pub(super) fn shown(words: &[Vec<u8>], count: usize) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\'');
    let show = |(index, word): (usize, &Vec<u8>)| match str::from_utf8(word) {
        Ok(text) if !word.is_empty() && word.iter().all(is_plain) => match index {
            0 => text.to_ascii_uppercase(),
            _ => text.to_owned(),
        },
        _ => quoted(word),
    };
    let rest = (words.len() > count).then(|| "...".to_owned());
    words.iter().take(count).enumerate().map(show).chain(rest).collect::<Vec<_>>().join(" ")
}

/// One line of `MONITOR`, such as `1700000000.1 [2 lua] "SET" "a" "b"`.
pub(crate) struct Monitored<'a> {
    pub database: u32,
    pub is_in_script: bool,
    pub command: &'a [u8],
}

impl<'a> Monitored<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (head, command) = line.split_at(line.windows(3).position(|it| it == b"] \"")?);
        let mut parts = head.split(|&byte| byte == b' ').skip(1);
        let database = number(parts.next()?.strip_prefix(b"[")?)?;
        Some(Self { database, is_in_script: parts.next()? == b"lua", command: &command[2..] })
    }

    /// In lower case. Most lines are reads, and need no more decoding than this.
    pub fn name(&self) -> String {
        let name = self.command.split(|&byte| byte == b'"').nth(1).unwrap_or_default();
        String::from_utf8_lossy(name).to_ascii_lowercase()
    }

    pub fn words(&self) -> Option<Words> {
        split(self.command)
    }
}
