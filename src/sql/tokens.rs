//! Splits SQL into tokens. It reads bytes, since drivers put raw blobs into their literals.

#[derive(Clone, Copy)]
pub(crate) enum Dialect {
    /// `backslashes` says whether one escapes in an ordinary string, here and below.
    Postgres { backslashes: bool },
    /// With `ansi_quotes`, double quotes hold a name and not a string.
    Mysql { backslashes: bool, ansi_quotes: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A keyword, a plain name or a number.
    Word,
    /// A name in quotes.
    Name,
    /// A string, with its quotes.
    Text,
    /// Any other byte.
    Symbol,
    /// A string, name or comment that runs to the end.
    Unclosed,
    /// MySQL's `/*!50003` or MariaDB's `/*M!100100`. Some versions run what follows.
    OpenVersioned,
    CloseVersioned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    pub start: usize,
}

impl<'a> Token<'a> {
    /// Whether it is this keyword or symbol, in any case.
    pub fn is(&self, word: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol)
            && self.text.eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Without its quotes. Escapes stay as they are.
    pub fn inner(&self) -> &'a [u8] {
        let marks = match (self.kind, self.text) {
            (Kind::Text, [b'$', tag @ ..]) => {
                let length = 2 + tag.iter().take_while(|&&byte| byte != b'$').count();
                (length, length)
            }
            (Kind::Text, [b'e' | b'E', ..]) => (2, 1),
            (Kind::Text | Kind::Name, _) => (1, 1),
            _ => (0, 0),
        };
        &self.text[marks.0..self.text.len() - marks.1]
    }
}

/// Leaves out spaces and comments.
pub(crate) fn tokens(sql: &[u8], dialect: Dialect) -> impl Iterator<Item = Token<'_>> + Clone {
    let (mut at, mut is_versioned) = (0, false);
    std::iter::from_fn(move || {
        while at < sql.len() {
            let (start, rest) = (at, &sql[at..]);
            let (kind, length) = next(rest, dialect, is_versioned);
            at += length.unwrap_or(rest.len());
            let Some(kind) = length.map_or(Some(Kind::Unclosed), |_| kind) else { continue };
            is_versioned =
                (is_versioned || kind == Kind::OpenVersioned) && kind != Kind::CloseVersioned;
            return Some(Token { kind, text: &sql[start..at], start });
        }
        None
    })
}

/// What `rest` begins with, unless that is a space or a comment, and its length if it is closed.
fn next(rest: &[u8], dialect: Dialect, is_versioned: bool) -> (Option<Kind>, Option<usize>) {
    use Dialect::{Mysql, Postgres};
    let length_while = |from: usize, holds: fn(u8) -> bool| {
        let mut end = from;
        while end < rest.len() && holds(rest[end]) {
            end += 1;
        }
        Some(end)
    };
    let version = |from| (Some(Kind::OpenVersioned), length_while(from, |it| it.is_ascii_digit()));
    let quote = |kind, from, backslashes| (Some(kind), quoted_length(rest, from, backslashes));
    match (rest, dialect) {
        ([b' ' | b'\t'..=b'\r', ..], _) => (None, Some(1)),
        ([b'-', b'-', ..], Postgres { .. }) => {
            (None, length_while(2, |it| it != b'\n' && it != b'\r'))
        }
        ([b'-', b'-'] | [b'-', b'-', 0..=b' ' | 0x7f, ..] | [b'#', ..], Mysql { .. }) => {
            (None, length_while(1, |it| it != b'\n'))
        }
        ([b'/', b'*', b'!', ..], Mysql { .. }) => version(3),
        ([b'/', b'*', b'M', b'!', ..], Mysql { .. }) => version(4),
        ([b'*', b'/', ..], _) if is_versioned => (Some(Kind::CloseVersioned), Some(2)),
        ([b'/', b'*', ..], _) => (None, comment_length(rest, matches!(dialect, Postgres { .. }))),
        ([b'e' | b'E', b'\'', ..], Postgres { .. }) => quote(Kind::Text, 1, true),
        ([b'\'', ..], Postgres { backslashes } | Mysql { backslashes, .. })
        | ([b'"', ..], Mysql { backslashes, ansi_quotes: false }) => {
            quote(Kind::Text, 0, backslashes)
        }
        ([b'"', ..], _) | ([b'`', ..], Mysql { .. }) => quote(Kind::Name, 0, false),
        ([b'$', b'0'..=b'9', ..], Postgres { .. }) => {
            (Some(Kind::Word), length_while(1, |it| it.is_ascii_digit()))
        }
        ([b'$', ..], Postgres { .. }) => {
            let tag = length_while(1, |it| it != b'$' && is_in_word(it)).unwrap_or_default();
            if rest.get(tag) != Some(&b'$') {
                return (Some(Kind::Symbol), Some(1));
            }
            let (mark, body) = rest.split_at(tag + 1);
            let end =
                body.windows(mark.len()).position(|window| window[0] == b'$' && window == mark);
            (Some(Kind::Text), end.map(|end| end + 2 * mark.len()))
        }
        _ if is_in_word(rest[0]) => (Some(Kind::Word), length_while(1, is_in_word)),
        _ => (Some(Kind::Symbol), Some(1)),
    }
}

fn is_in_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

/// The opening quote is at `from`. Two in a row stand for one.
fn quoted_length(rest: &[u8], from: usize, backslashes: bool) -> Option<usize> {
    let (quote, mut at) = (rest[from], from + 1);
    while at < rest.len() {
        if rest[at] == quote && rest.get(at + 1) != Some(&quote) {
            return Some(at + 1);
        }
        at += if rest[at] == quote || (backslashes && rest[at] == b'\\') { 2 } else { 1 };
    }
    None
}

fn comment_length(rest: &[u8], nests: bool) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match rest.get(at..at + 2)? {
            b"*/" => (at + 2, depth - 1),
            b"/*" if nests => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POSTGRES: Dialect = Dialect::Postgres { backslashes: false };
    const MYSQL: Dialect = Dialect::Mysql { backslashes: true, ansi_quotes: false };

    /// Any sequence of the pieces, with any of the gaps between them, must come back as it was made.
    #[rstest::rstest]
    #[case(POSTGRES, &["a$1", "$1", ";", r"'\'", "'a'';'", r"E'\';'", "$$';$$", "$a$ $$ $a$", r#""a"";""#],
        &[" ", "/* /* ; */ ' */", "--';\n"])]
    #[case(MYSQL, &["a$1", ";", r"'\';'", r#""a\";""#, "`a``;`", "@"], &[" ", "/* /* ' */", "-- ';\n", "#'\n"])]
    fn tokens_come_back_as_they_were_made(
        #[case] dialect: Dialect,
        #[case] pieces: &[&str],
        #[case] gaps: &[&str],
    ) {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..2_000 {
            let made: Vec<_> = (0..8).map(|_| *random.choice(pieces).unwrap()).collect();
            let sql: String =
                made.iter().flat_map(|it| [*it, random.choice(gaps).unwrap()]).collect();
            let found = tokens(sql.as_bytes(), dialect).map(|token| &sql[token.start..token.end()]);
            assert_eq!(found.collect::<Vec<_>>(), made, "{sql}");
        }
    }

    #[test]
    fn what_is_never_closed_and_what_some_versions_run_are_told() {
        let kinds =
            |sql: &str, dialect| Vec::from_iter(tokens(sql.as_bytes(), dialect).map(|it| it.kind));
        for sql in ["'a", "\"a", "/* /* */", "$a$ $b$"] {
            assert_eq!(kinds(sql, POSTGRES), [Kind::Unclosed], "{sql}");
        }
        let versioned = [Kind::OpenVersioned, Kind::Word, Kind::CloseVersioned];
        assert_eq!(kinds("/*!50003 DROP*/", MYSQL), versioned);
        assert_eq!(kinds("1--1", MYSQL).len(), 4);
    }
}
