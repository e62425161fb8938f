//! String literals.

use proc_macro::{Span, TokenTree};

use crate::error::{Error, Result};
use crate::syntax::{self, Problem};

pub type Rule<T> = fn(&str) -> std::result::Result<T, Problem>;

/// What a string literal says, and where.
pub struct Text {
    pub value: String,
    span: Span,
}

impl Text {
    pub fn parse(token: &TokenTree) -> Result<Self> {
        let span = token.span();
        match unquote(&token.to_string()) {
            Some(value) => Ok(Self { value, span }),
            None => Err(Error::new(span, format!("expected a string in quotes, found `{token}`"))),
        }
    }

    /// What the rule reads from the string.
    pub fn read<T>(&self, rule: Rule<T>) -> Result<T> {
        syntax::text(&self.value)
            .and_then(|()| rule(&self.value))
            .map_err(|problem| Error::new(self.span, format!("{:?} {problem}", self.value)))
    }

    /// The string, if the rule accepts it.
    pub fn check(self, rule: Rule<()>) -> Result<String> {
        self.read(rule).map(|()| self.value)
    }
}

fn unquote(literal: &str) -> Option<String> {
    fn between_quotes(text: &str) -> Option<&str> {
        text.strip_prefix('"')?.strip_suffix('"')
    }
    match literal.strip_prefix('r') {
        Some(raw) => between_quotes(raw.trim_matches('#')).map(str::to_owned),
        None => unescape(between_quotes(literal)?),
    }
}

fn unescape(mut rest: &str) -> Option<String> {
    let from_hex = |digits: &str| char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    let mut value = String::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        value.push_str(plain);
        let (kind, after) = escape.split_at_checked(1)?;
        rest = after;
        match kind {
            "n" => value.push('\n'),
            "r" => value.push('\r'),
            "t" => value.push('\t'),
            "0" => value.push('\0'),
            "\n" => rest = after.trim_ascii_start(),
            "x" => {
                let (digits, after) = after.split_at_checked(2)?;
                value.push(from_hex(digits)?);
                rest = after;
            }
            "u" => {
                let (digits, after) = after.strip_prefix('{')?.split_once('}')?;
                value.push(from_hex(&digits.replace('_', ""))?);
                rest = after;
            }
            itself => value.push_str(itself),
        }
    }
    Some(value + rest)
}

#[cfg(test)]
mod tests {
    use super::unquote;

    #[test]
    fn reads_strings_as_the_compiler_does() {
        macro_rules! agree {
            ($($literal:literal),*) => {
                $(assert_eq!(unquote(stringify!($literal)).unwrap(), $literal);)*
            };
        }
        agree!("", "é\n\t\r\0", "\\\"\'", "\x41\u{1F_600}", r"a\n", r##"#"a"#"##);
        assert_eq!(unquote("\"a\\\n    b\"").unwrap(), "ab");
    }

    #[test]
    fn other_tokens_are_no_strings() {
        for token in ["30", "b\"x\"", "c\"x\"", "'x'", "r#type", "rate", "\"x\"suffix"] {
            assert_eq!(unquote(token), None, "{token}");
        }
    }
}
