//! Tokens, over bytes, since drivers put raw data between quotes.

use std::borrow::Cow;

/// What decides how a server reads a text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    /// As comments give it: 80402 for 8.4.2.
    pub version: u32,
    pub is_mariadb: bool,
    pub has_escapes: bool,
    /// Whether `"` quotes names, in which a backslash is no escape.
    pub has_ansi_quotes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    /// Between backticks or double quotes.
    Quoted,
    Text,
    Symbol,
    /// Either end of a `/*! comment */` whose inside this server runs, or all of one that it skips.
    Conditional,
    /// A quote or comment that never ends.
    Unclosed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub start: usize,
    pub bytes: &'a [u8],
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.bytes.len()
    }

    /// Whether it is one of these keywords or symbols, which are set apart by spaces.
    pub fn is(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.bytes.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// What it names, if it can be a name.
    pub fn name(&self) -> Option<Cow<'a, str>> {
        match (self.kind, self.bytes) {
            (Kind::Word, word) => Some(String::from_utf8_lossy(word)),
            (Kind::Quoted, [mark, inside @ .., _]) => {
                let mark = char::from(*mark).to_string();
                Some(String::from_utf8_lossy(inside).replace(&mark.repeat(2), &mark).into())
            }
            _ => None,
        }
    }

    /// As [`Self::is`], for names, which may be quoted.
    pub fn names(&self, names: &str) -> bool {
        let is_listed = |name: Cow<str>| names.split(' ').any(|it| it.eq_ignore_ascii_case(&name));
        self.name().is_some_and(is_listed)
    }
}

impl Dialect {
    /// `version` is as a greeting or `VERSION()` gives it.
    pub fn of_server(version: &str) -> Self {
        // MariaDB 10 puts this first, for the sake of old replicas.
        let numbers = version.strip_prefix("5.5.5-").unwrap_or(version).split(['.', '-']).take(3);
        Self {
            version: numbers
                .fold(0, |sum, part| sum * 100 + u32::from(part.parse().unwrap_or(0u8))),
            is_mariadb: version.contains("MariaDB"),
            has_escapes: true,
            has_ansi_quotes: false,
        }
    }

    pub fn with_sql_mode(self, mode: &str) -> Self {
        let has_escapes = !mode.contains("NO_BACKSLASH_ESCAPES");
        Self { has_escapes, has_ansi_quotes: mode.contains("ANSI_QUOTES"), ..self }
    }

    /// What the server would act on.
    pub fn tokens(self, text: &[u8]) -> impl Iterator<Item = Token<'_>> {
        self.pieces(text).filter(|token| token.kind != Kind::Conditional)
    }

    /// The same statement without conditional comments, so that no server can read it otherwise.
    pub fn resolve(self, text: &[u8]) -> Cow<'_, [u8]> {
        let mut resolved = Cow::from(text);
        for token in self.pieces(text).filter(|token| token.kind == Kind::Conditional) {
            resolved.to_mut()[token.start..token.end()].fill(b' ');
        }
        resolved
    }

    /// Everything but white space and plain comments.
    pub fn pieces(self, text: &[u8]) -> impl Iterator<Item = Token<'_>> {
        let (mut end, mut is_in_conditional) = (0, false);
        std::iter::from_fn(move || {
            while end < text.len() {
                let start = end;
                let (kind, length) = self.measure(&text[start..], &mut is_in_conditional);
                end += length.unwrap_or(text.len() - start);
                if let Some(kind) = length.map_or(Some(Kind::Unclosed), |_| kind) {
                    return Some(Token { kind, start, bytes: &text[start..end] });
                }
            }
            None
        })
    }

    /// The kind of what `rest` starts with, unless that means nothing, and its length, if it ends.
    fn measure(self, rest: &[u8], is_in_conditional: &mut bool) -> (Option<Kind>, Option<usize>) {
        let run = |belongs: fn(u8) -> bool| rest.iter().take_while(|&&byte| belongs(byte)).count();
        let comment = || rest[2..].windows(2).position(|pair| pair == b"*/").map(|at| at + 4);
        let is_word =
            |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 128..);
        match rest {
            [b' ' | b'\t'..=b'\r', ..] => (None, Some(1)),
            [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ' | 127, ..] => {
                (None, Some(run(|byte| byte != b'\n' && byte != 0)))
            }
            [b'/', b'*', inside @ ..] => match self.condition(inside) {
                Some((true, length)) => {
                    *is_in_conditional = true;
                    (Some(Kind::Conditional), Some(2 + length))
                }
                Some((false, _)) => (Some(Kind::Conditional), comment()),
                None => (None, comment()),
            },
            [b'*', b'/', ..] if *is_in_conditional => {
                *is_in_conditional = false;
                (Some(Kind::Conditional), Some(2))
            }
            [b'\'', ..] => (Some(Kind::Text), quotation(rest, self.has_escapes)),
            [b'"', ..] => {
                (Some(Kind::Quoted), quotation(rest, self.has_escapes && !self.has_ansi_quotes))
            }
            [b'`', ..] => (Some(Kind::Quoted), quotation(rest, false)),
            [first, ..] if is_word(*first) => (Some(Kind::Word), Some(run(is_word))),
            _ => (Some(Kind::Symbol), Some(1)),
        }
    }

    /// For a conditional comment: whether this server runs it, and the length of its condition.
    fn condition(self, inside: &[u8]) -> Option<(bool, usize)> {
        let is_for_mariadb = inside.starts_with(b"M!");
        let after = inside[usize::from(is_for_mariadb)..].strip_prefix(b"!")?;
        let digits = after.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = &after[..if digits < 5 { 0 } else { digits }];
        let since = digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        // MariaDB leaves MySQL 5.7 and later alone.
        let is_meant = match is_for_mariadb {
            true => self.is_mariadb,
            false => !(self.is_mariadb && (50_700..100_000).contains(&since)),
        };
        Some((is_meant && since <= self.version, inside.len() - after.len() + digits.len()))
    }
}

/// The length of the quotation that `rest` starts with.
fn quotation(rest: &[u8], has_escapes: bool) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match *rest.get(at)? {
            b'\\' if has_escapes => 2,
            byte if byte != rest[0] => 1,
            _ if rest.get(at + 1) == Some(&rest[0]) => 2,
            _ => return Some(at + 1),
        };
    }
}
