//! What a stub or expectation asks of a request, mail or command.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RuleError;

/// A check on one part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Condition {
    pub part: Part,
    pub check: Check,
}

/// A part of a request, mail or command. It may have several values, as a repeated header does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Part {
    Method,
    Scheme,
    Host,
    Port,
    Path,
    Query(String),
    /// Each field of the query, as `name=value`.
    WholeQuery,
    Header(String),
    Form(String),
    Body,
    /// The name of a call that shares its URL with others.
    Operation,
    /// Whether the call itself says that it writes.
    Intent,
    Sender,
    Recipient,
    Subject,
    Text,
    Html,
    Attachment,
    Program,
    Arguments,
    Input,
    Whole,
}

/// Unless it says otherwise, a check needs only one of a part's values to pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Check {
    /// A pattern in which `*` stands for any text.
    Like(String),
    Equals(String),
    Contains(String),
    /// Every value is like one of these patterns.
    AllAmong(Vec<String>),
    /// The values are like these patterns, one for one.
    InOrder(Vec<String>),
    /// Every operation is among these, in the sense of [`are_among`].
    Operations(String),
    Json(Json),
    JsonIncludes(Json),
    /// The test's closure of this number accepts it.
    Closure(usize),
}

/// A JSON value that travels as text, because the wire format does not describe itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Json(pub Value);

impl From<Json> for String {
    fn from(json: Json) -> Self {
        json.0.to_string()
    }
}

impl TryFrom<String> for Json {
    type Error = serde_json::Error;

    fn try_from(text: String) -> serde_json::Result<Self> {
        text.parse().map(Self)
    }
}

impl Condition {
    pub fn new(part: Part, check: Check) -> Self {
        Self { part, check }
    }

    pub fn like(part: Part, pattern: &str) -> Self {
        let pattern = match part {
            Part::Host | Part::Sender | Part::Recipient => pattern.to_lowercase(),
            _ => pattern.into(),
        };
        Self::new(part, Check::Like(pattern))
    }

    pub fn header(name: &str, pattern: &str) -> Result<Self, RuleError> {
        let name = super::reply::header_name(name)?;
        Ok(Self::like(Part::Header(name), pattern))
    }

    pub fn operation(patterns: &str) -> Self {
        Self::new(Part::Operation, Check::Operations(patterns.into()))
    }

    /// The query has no field but those that `conditions` ask for.
    pub fn no_other_query(conditions: &[Self]) -> Self {
        let fields = conditions.iter().filter_map(|Self { part, check }| match part {
            Part::Query(name) => Some(format!("{name}={check}")),
            _ => None,
        });
        Self::new(Part::WholeQuery, Check::AllAmong(fields.collect()))
    }

    pub fn only_to(patterns: &[String]) -> Self {
        let patterns = patterns.iter().map(|pattern| pattern.to_lowercase()).collect();
        Self::new(Part::Recipient, Check::AllAmong(patterns))
    }

    /// How much it narrows a rule. Any condition that a builder method adds counts for more than the URL.
    pub fn weight(&self) -> usize {
        match (&self.part, &self.check) {
            (Part::Path, Check::Like(pattern)) => 8 * pattern.replace('*', "").len(),
            (Part::Method | Part::Scheme | Part::Host | Part::Port, Check::Like(pattern)) => {
                usize::from(!pattern.contains('*'))
            }
            (Part::Intent | Part::WholeQuery, _) => 0,
            (_, Check::Like(pattern) | Check::Operations(pattern)) => {
                (1 << 20) + pattern.replace('*', "").len()
            }
            _ => 1 << 20,
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { part, check } = self;
        match (part, check) {
            // Their values may be secrets, and bodies are long.
            (Part::Query(_) | Part::Header(_) | Part::Form(_) | Part::Body | Part::Input, _) => {
                write!(f, "with a given {part}")
            }
            (Part::Whole, _) => f.write_str("that a closure accepts"),
            (Part::Sender, _) => write!(f, "from {check}"),
            (Part::Recipient, _) => write!(f, "to {check}"),
            _ => write!(f, "with {part} {check}"),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Query(name) => write!(f, "query {name}"),
            Self::Header(name) => write!(f, "header {name}"),
            Self::Form(name) => write!(f, "field {name}"),
            Self::WholeQuery => f.write_str("query"),
            Self::Html => f.write_str("HTML"),
            Self::Whole => f.write_str("closure"),
            // Reports call the others by their names here.
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Like(text) | Self::Equals(text) | Self::Operations(text) => f.write_str(text),
            Self::Contains(text) => write!(f, "*{text}*"),
            Self::AllAmong(patterns) if patterns.is_empty() => f.write_str("none"),
            Self::AllAmong(patterns) => write!(f, "only {}", patterns.join(", ")),
            Self::InOrder(patterns) => write!(f, "{patterns:?}"),
            Self::Json(json) | Self::JsonIncludes(json) => write!(f, "{:#}", json.0),
            Self::Closure(_) => f.write_str("true"),
        }
    }
}

/// Whether there are operations, and each is like one of the patterns that commas part. A pattern may
/// leave out the kind that a GraphQL operation begins with.
pub(crate) fn are_among(patterns: &str, operations: &[impl AsRef<str>]) -> bool {
    let is_listed = |shown: &str| {
        let kinds = ["query ", "mutation ", "subscription "];
        let name = kinds.iter().find_map(|kind| shown.strip_prefix(kind)).unwrap_or(shown);
        patterns
            .split(',')
            .map(str::trim)
            .any(|pattern| like(pattern, shown) || like(pattern, name))
    };
    !operations.is_empty() && operations.iter().all(|shown| is_listed(shown.as_ref()))
}

/// Whether `text` is `pattern` with each `*` replaced by any text.
pub(crate) fn like(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut in_pattern, mut in_text) = (0, 0);
    // Where to go on from, with the latest `*` taking one more byte.
    let mut retry = None;
    while in_text < text.len() {
        if in_pattern < pattern.len() && pattern[in_pattern] == b'*' {
            in_pattern += 1;
            retry = Some((in_pattern, in_text));
        } else if in_pattern < pattern.len() && pattern[in_pattern] == text[in_text] {
            (in_pattern, in_text) = (in_pattern + 1, in_text + 1);
        } else if let Some((after_star, taken)) = retry {
            (in_pattern, in_text) = (after_star, taken + 1);
            retry = Some((in_pattern, in_text));
        } else {
            return false;
        }
    }
    pattern[in_pattern..].iter().all(|&byte| byte == b'*')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::like;

    fn by_definition(pattern: &[char], text: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['*', rest @ ..] => (0..=text.len()).any(|taken| by_definition(rest, &text[taken..])),
            [first, rest @ ..] => text.first() == Some(first) && by_definition(rest, &text[1..]),
        }
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn wildcards_follow_their_definition(pattern in "[aé*]{0,6}", text in "[aé*]{0,8}") {
            let letters = |text: &str| text.chars().collect::<Vec<_>>();
            prop_assert_eq!(like(&pattern, &text), by_definition(&letters(&pattern), &letters(&text)));
        }
    }
}
