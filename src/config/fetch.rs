//! A grant's `fetch` and `keys`: the requests that may go to their real host.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::Deserializer;

use super::check::syntax::{Unusual, variable_name};
use super::stubs::{Check, Condition, HttpReply, Part, Rule, RuleError, is_reading_method};

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error(transparent)]
    Pattern(#[from] RuleError),
    #[error(
        "a `fetch` pattern names its method, scheme, host and port, as in \
         \"GET https://api.test/v1/*\"; the host may start with `*.` before a domain"
    )]
    TooWide,
    #[error(
        "{0} may write, so its pattern needs a path without `*`, or an operation, as in \
         {{ request = \"POST https://api.test/*\", operation = \"query *\" }}"
    )]
    WideWrite(String),
    // The value is not quoted, since it may be the key itself.
    #[error("write each of `keys` as NAME = \"env:VARIABLE\"; tests can read this file")]
    Key,
}

/// One pattern of `fetch`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Fetch {
    pub rule: Rule<HttpReply>,
    pub names_operation: bool,
    /// Its method is one that is never used to read.
    pub writes: bool,
    /// Those of its own grant.
    pub keys: Keys,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a pattern, or { request = \"..\", operation = \"..\" }")]
enum Written {
    Plain(String),
    Narrowed { request: String, operation: Option<String> },
}

impl TryFrom<Written> for Fetch {
    type Error = FetchError;

    fn try_from(written: Written) -> Result<Self, FetchError> {
        let (pattern, operation) = match written {
            Written::Plain(pattern) => (pattern, None),
            Written::Narrowed { request, operation } => (request, operation),
        };
        let mut rule = Rule::expectation(&pattern, String::new())?;
        let given = |part| {
            rule.conditions.iter().find_map(|condition| match &condition.check {
                Check::Like(text) if condition.part == part => Some(text.as_str()),
                _ => None,
            })
        };
        let [method, scheme, host, port, path] =
            [Part::Method, Part::Scheme, Part::Host, Part::Port, Part::Path]
                .map(|part| given(part).unwrap_or("*"));
        let domain = host.strip_prefix("*.").filter(|domain| domain.contains('.')).unwrap_or(host);
        if [method, scheme, domain, port].iter().any(|part| part.contains('*')) {
            return Err(FetchError::TooWide);
        }
        if !is_reading_method(method) && path.contains('*') && operation.is_none() {
            return Err(FetchError::WideWrite(method.into()));
        }
        let may_read = ["POST", "QUERY", "SEARCH", "PROPFIND", "REPORT"].contains(&method);
        let writes = !is_reading_method(method) && !may_read;
        operation.iter().for_each(|operation| rule.narrow(Condition::operation(operation)));
        Ok(Self { rule, names_operation: operation.is_some(), writes, keys: Keys::default() })
    }
}

/// Reads one pattern or a list of them.
pub(super) fn fetches<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Fetch>, D::Error> {
    let values = match toml::Value::deserialize(input)? {
        toml::Value::Array(values) => values,
        one => vec![one],
    };
    let refuse = |error: toml::de::Error| serde::de::Error::custom(error.message());
    values.into_iter().map(|value| value.try_into().map_err(refuse)).collect()
}

/// Each variable that holds a decoy, with the variable that holds its real key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub(crate) struct Keys(pub BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for Keys {
    type Error = FetchError;

    fn try_from(written: BTreeMap<String, String>) -> Result<Self, FetchError> {
        let checked = written.into_iter().map(|(name, value)| {
            let variable = value.strip_prefix("env:").ok_or(FetchError::Key)?;
            let check = |name| variable_name(name, Unusual::Refuse).map_err(|_| FetchError::Key);
            check(&name).and(check(variable))?;
            Ok((name, variable.to_owned()))
        });
        checked.collect::<Result<_, _>>().map(Self)
    }
}
