//! Grants: the only way from a test to the real world.

use std::path::{Path, PathBuf};

use glob::Pattern;
use serde::Deserialize;
use serde::de::{self, Deserializer};

use super::Endpoint;
use super::check::syntax::{self, Unusual};
use super::fetch::{Fetch, Keys, fetches};
use super::paths::{real, within};
use crate::model::TestName;

/// Why a grant as a whole cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GrantError {
    #[error("this grant grants nothing; give it env, read, query, fetch, connect or write")]
    Empty,
    #[error("`keys` needs a `fetch` in the same grant, which says where they may go")]
    KeysAlone,
    #[error("{0:?} needs a home folder, and there is none")]
    NoHome(PathBuf),
}

/// What is wrong with one string. It displays as the rest of a sentence that starts with it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadValue {
    #[error("is no pattern: {}", .0.msg)]
    Pattern(#[from] glob::PatternError),
    #[error("is not the name of one variable")]
    Variable,
    #[error("is not one file or folder; a folder includes all it holds")]
    Path,
    #[error("is neither host:port nor the path of a Unix socket")]
    Endpoint,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    /// `None` reaches every test.
    #[serde(default, deserialize_with = "patterns")]
    pub tests: Option<Vec<Pattern>>,
    #[serde(deserialize_with = "reason")]
    pub reason: String,
    #[serde(default, deserialize_with = "variables")]
    pub env: Vec<String>,
    #[serde(default, deserialize_with = "endpoints")]
    pub connect: Vec<Endpoint>,
    #[serde(default, deserialize_with = "paths")]
    pub read: Vec<PathBuf>,
    #[serde(default, deserialize_with = "paths")]
    pub write: Vec<PathBuf>,
    /// Names of audited sources.
    #[serde(default, deserialize_with = "names")]
    pub query: Vec<String>,
    #[serde(default, deserialize_with = "fetches")]
    pub fetch: Vec<Fetch>,
    #[serde(default)]
    pub keys: Keys,
}

impl Grant {
    /// Makes every path absolute, and free of links.
    pub(super) fn anchor(&mut self, base: &Path, home: Option<&Path>) -> Result<(), GrantError> {
        if self.fetch.is_empty() && !self.keys.0.is_empty() {
            return Err(GrantError::KeysAlone);
        }
        self.fetch.iter_mut().for_each(|fetch| fetch.keys = self.keys.clone());
        if self.env.is_empty()
            && self.fetch.is_empty()
            && self.connect.is_empty()
            && self.read.is_empty()
            && self.write.is_empty()
            && self.query.is_empty()
        {
            return Err(GrantError::Empty);
        }
        let sockets = self.connect.iter_mut().filter_map(|endpoint| match endpoint {
            Endpoint::Unix(path) => Some(path),
            Endpoint::Tcp { .. } => None,
        });
        for path in self.read.iter_mut().chain(&mut self.write).chain(sockets) {
            *path = real(&match (path.strip_prefix("~"), home) {
                (Ok(rest), Some(home)) => home.join(rest),
                (Ok(_), None) => return Err(GrantError::NoHome(path.clone())),
                (Err(_), _) => base.join(&*path),
            });
        }
        Ok(())
    }

    /// A pattern may name a test as libtest does, or with the binary's name in front.
    pub fn reaches(&self, test: Option<&TestName>) -> bool {
        let Some(patterns) = &self.tests else { return true };
        test.is_some_and(|TestName { binary, path }| {
            patterns.iter().any(|pattern| {
                pattern.matches(path) || pattern.matches(&format!("{binary}::{path}"))
            })
        })
    }
}

/// The sum of the grants that reach one process.
#[derive(Clone, Debug, Default)]
pub(crate) struct Granted {
    pub env: Vec<String>,
    pub connect: Vec<Endpoint>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub query: Vec<String>,
    pub fetch: Vec<Fetch>,
}

impl<'a> FromIterator<&'a Grant> for Granted {
    fn from_iter<I: IntoIterator<Item = &'a Grant>>(grants: I) -> Self {
        let mut sum = Self::default();
        for grant in grants {
            sum.env.extend_from_slice(&grant.env);
            sum.connect.extend_from_slice(&grant.connect);
            sum.read.extend_from_slice(&grant.read);
            sum.write.extend_from_slice(&grant.write);
            sum.fetch.extend_from_slice(&grant.fetch);
            sum.query.extend_from_slice(&grant.query);
        }
        sum
    }
}

impl Granted {
    /// Whether it permits a real write or connection, whose results the guard cannot see.
    pub fn can_change_the_world(&self) -> bool {
        !self.write.is_empty() || !self.connect.is_empty() || self.fetch.iter().any(|it| it.writes)
    }

    /// The same grants without writes and connections. What was writable stays readable.
    pub fn only_to_read(mut self) -> Self {
        self.fetch.retain(|fetch| !fetch.writes);
        let read = [self.read, self.write].concat();
        Self { read, write: Vec::new(), connect: Vec::new(), ..self }
    }

    /// The variables that hold a decoy for a real key.
    pub fn key_names(&self) -> impl Iterator<Item = &String> {
        self.fetch.iter().flat_map(|fetch| fetch.keys.0.keys())
    }

    pub fn may_read(&self, path: &Path) -> bool {
        self.read.iter().any(|granted| belongs_to(path, granted)) || self.may_write(path)
    }

    pub fn may_write(&self, path: &Path) -> bool {
        self.write.iter().any(|granted| belongs_to(path, granted))
    }
}

/// Whether `path` is `owner`, lies inside it, or is one of the files that SQLite keeps beside it.
pub(crate) fn belongs_to(path: &Path, owner: &Path) -> bool {
    let suffix =
        path.as_os_str().as_encoded_bytes().strip_prefix(owner.as_os_str().as_encoded_bytes());
    within(path, owner) || matches!(suffix, Some(b"-journal" | b"-wal" | b"-shm"))
}

/// Reads a string or a list of strings. Checking them here lets an error name its line.
fn each<'de, D: Deserializer<'de>, T>(
    input: D,
    parse: fn(&str) -> Result<T, BadValue>,
) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }

    let texts = match Strings::deserialize(input)? {
        Strings::One(text) => vec![text],
        Strings::Many(texts) => texts,
    };
    let refuse = |text, why| de::Error::custom(format!("{text:?} {why}"));
    texts.iter().map(|text| parse(text).map_err(|why| refuse(text, why))).collect()
}

fn reason<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Some(String::deserialize(input)?)
        .filter(|reason| !reason.trim().is_empty())
        .ok_or_else(|| de::Error::custom("a grant's reason may not be empty"))
}

fn patterns<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<Pattern>>, D::Error> {
    each(input, pattern).map(Some)
}

fn pattern(text: &str) -> Result<Pattern, BadValue> {
    Ok(Pattern::new(text)?)
}

fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    each(input, |name| Ok(name.to_owned()))
}

fn variables<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    each(input, |name| check_variable(name).map(|()| name.to_owned()))
}

/// Names of variables, in which `*` stands for any text.
pub(super) fn name_patterns<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Pattern>, D::Error> {
    each(input, |text| check_variable(&text.replace('*', "_")).and_then(|()| pattern(text)))
}

pub(super) fn check_variable(name: &str) -> Result<(), BadValue> {
    // A `*` would be taken for a pattern.
    let is_name = syntax::variable_name(name, Unusual::Refuse).is_ok() && !name.contains('*');
    if is_name { Ok(()) } else { Err(BadValue::Variable) }
}

pub(super) fn paths<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    each(input, |path| {
        let is_path = !path.trim().is_empty() && !path.contains(['*', '\0']);
        is_path.then(|| path.into()).ok_or(BadValue::Path)
    })
}

fn endpoints<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Endpoint>, D::Error> {
    each(input, endpoint)
}

pub(super) fn endpoint(text: &str) -> Result<Endpoint, BadValue> {
    if text.starts_with(['/', '.', '~']) {
        return Ok(Endpoint::Unix(text.into()));
    }
    let tcp = text.rsplit_once(':').and_then(|(host, port)| {
        let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
        let is_host = !host.is_empty()
            && host.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_:".contains(letter));
        is_host.then_some(Endpoint::Tcp { host, port: port.parse().ok()? })
    });
    tcp.ok_or(BadValue::Endpoint)
}
