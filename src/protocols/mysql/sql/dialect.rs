//! Tokens as one server reads them, which depends on its version and its settings.

use std::borrow::Cow;

use crate::sql::{self, Kind, Token};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    /// As comments give it: 80402 for 8.4.2.
    pub version: u32,
    pub is_mariadb: bool,
    pub has_escapes: bool,
    /// Whether `"` quotes names, in which a backslash is no escape.
    pub has_ansi_quotes: bool,
}

/// Lists of words are written with spaces between them.
pub(crate) trait Words<'a> {
    /// Whether it is one of these keywords or symbols.
    fn among(&self, words: &str) -> bool;

    /// What it names, if it can be a name.
    fn name(&self) -> Option<Cow<'a, str>>;

    /// As [`Self::among`], for names, which may be quoted.
    fn names(&self, names: &str) -> bool {
        let is_listed = |name: Cow<str>| names.split(' ').any(|it| it.eq_ignore_ascii_case(&name));
        self.name().is_some_and(is_listed)
    }
}

impl<'a> Words<'a> for Token<'a> {
    fn among(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.is(word))
    }

    fn name(&self) -> Option<Cow<'a, str>> {
        let name = || String::from_utf8_lossy(self.inner());
        match (self.kind, self.text) {
            (Kind::Word, _) => Some(name()),
            (Kind::Name, [b'`', ..]) => Some(name().replace("``", "`").into()),
            // The mode that makes this a name is not always known.
            (Kind::Name | Kind::Text, [b'"', ..]) => Some(name().replace("\"\"", "\"").into()),
            _ => None,
        }
    }
}

/// Whether it opens or closes a `/*! comment */`, or is all of one that the server skips.
pub(super) fn is_conditional(token: &Token) -> bool {
    matches!(token.kind, Kind::OpenVersioned | Kind::CloseVersioned)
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
        self.pieces(text).filter(|token| !is_conditional(token))
    }

    /// The same statement without conditional comments, so that no server can read it otherwise.
    pub fn resolve(self, text: &[u8]) -> Cow<'_, [u8]> {
        let mut resolved = Cow::from(text);
        for token in self.pieces(text).filter(is_conditional) {
            resolved.to_mut()[token.start..token.end()].fill(b' ');
        }
        resolved
    }

    /// Everything but white space and plain comments.
    pub fn pieces(self, text: &[u8]) -> impl Iterator<Item = Token<'_>> {
        let quoting = sql::Dialect::Mysql {
            backslashes: self.has_escapes,
            ansi_quotes: self.has_ansi_quotes,
        };
        let (mut base, mut tokens) = (0, sql::tokens(text, quoting));
        std::iter::from_fn(move || {
            let mut token = tokens.next()?;
            token.start += base;
            if token.kind == Kind::OpenVersioned && !self.runs(token.text) {
                // Quotes mean nothing in a comment that is skipped.
                let length = text[token.end()..].windows(2).position(|pair| pair == b"*/");
                token.kind = length.map_or(Kind::Unclosed, |_| token.kind);
                base = length.map_or(text.len(), |length| token.end() + length + 2);
                token.text = &text[token.start..base];
                tokens = sql::tokens(&text[base..], quoting);
            }
            Some(token)
        })
    }

    /// Whether this server runs the comment that begins with `opening`.
    fn runs(self, opening: &[u8]) -> bool {
        let digits = opening.iter().filter(|byte| byte.is_ascii_digit()).take(7);
        let since = digits.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        // MariaDB leaves MySQL 5.7 and later alone.
        let is_meant = match opening.starts_with(b"/*M") {
            true => self.is_mariadb,
            false => !(self.is_mariadb && (50_700..100_000).contains(&since)),
        };
        is_meant && since <= self.version
    }
}
