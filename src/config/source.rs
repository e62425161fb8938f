//! One `[[audit]]` table: real data that is compared with itself.

#[cfg(feature = "__servers")]
mod certificate;
mod engine;
#[cfg(test)]
mod tests;
#[cfg(feature = "__servers")]
mod tls;
mod url;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use engine::Engine;
use serde::Deserialize;
#[cfg(feature = "__servers")]
pub(crate) use url::TlsMode;
use url::UrlError;
pub(crate) use url::{Endpoint, ServerUrl};

/// Why an `[[audit]]` table cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SourceError {
    #[error("audit {0:?}: {1}")]
    Named(String, Box<SourceError>),
    #[error("give exactly one of `dir`, `sqlite`, `postgres`, `mysql` and `redis`")]
    NotOneLocation,
    #[error("`name` is empty")]
    EmptyName,
    #[error("the path is empty")]
    EmptyPath,
    #[error("leaving out {0:?} needs a reason")]
    NoReason(String),
    #[error("{:?} is no glob: {}", .0, .1.msg)]
    NoGlob(String, glob::PatternError),
    #[error("`env:` must be followed by the name of a variable")]
    NoVariable,
    #[error(
        "the URL holds a password, and tests can read this file: \
         put it in a variable and write `{} = \"env:NAME\"`",
        .0.key()
    )]
    Password(Engine),
    #[error(transparent)]
    Url(#[from] UrlError),
    #[error("the variable {0} is not set")]
    Unset(String),
    #[error("in {0}, {1}")]
    UrlInVariable(String, UrlError),
    #[error("it is no server")]
    NoServer,
}

/// A folder or database to audit.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub(crate) struct Source {
    name: String,
    location: Location,
    left_out: Vec<String>,
    show_values: bool,
    when: When,
    /// The folder of `dry-test.toml`.
    base: PathBuf,
}

/// When a source is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum When {
    #[default]
    Always,
    Asked,
}

#[derive(Clone, Debug)]
pub(crate) enum Location {
    Folder(PathBuf),
    Sqlite(PathBuf),
    Server(Engine, Address),
}

/// How a server's URL is given.
#[derive(Clone, Debug)]
pub(crate) enum Address {
    Variable(String),
    /// Holds no password.
    Literal(String),
}

impl Source {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Names of tables, or for a folder globs, that are not compared.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    pub fn shows_values(&self) -> bool {
        self.show_values
    }

    /// Whether it is compared only where a test or a command names it.
    pub fn is_only_asked(&self) -> bool {
        self.when == When::Asked
    }

    /// Resolves a relative path against the folder of `dry-test.toml`.
    pub fn anchor(&mut self, base: &Path) {
        self.base = base.to_owned();
        if let Location::Folder(path) | Location::Sqlite(path) = &mut self.location {
            *path = base.join(&*path);
        }
    }

    /// The variable that holds the audit's credentials, which no test may see.
    pub fn variable(&self) -> Option<&str> {
        match &self.location {
            Location::Server(_, Address::Variable(name)) => Some(name),
            _ => None,
        }
    }

    /// The folder or SQLite file.
    pub fn path(&self) -> Option<&Path> {
        match &self.location {
            Location::Folder(path) | Location::Sqlite(path) => Some(path),
            Location::Server(..) => None,
        }
    }

    /// A server's URL, with its certificates' paths resolved.
    pub fn url(&self, env: &dyn Fn(&str) -> Option<String>) -> Result<ServerUrl, SourceError> {
        match &self.location {
            Location::Server(engine, address) => address.url(*engine, &self.base, env),
            _ => Err(SourceError::NoServer),
        }
    }

    /// Every known way to reach the server. Empty if the URL is unusable, which fails the audit.
    pub fn endpoints(&self, env: &dyn Fn(&str) -> Option<String>) -> Vec<Endpoint> {
        self.url(env).map(|url| url.every_endpoint()).unwrap_or_default()
    }
}

impl Address {
    pub(super) fn parse(engine: Engine, text: &str) -> Result<Self, SourceError> {
        match text.strip_prefix("env:") {
            Some(name) if is_variable_name(name) => Ok(Self::Variable(name.to_owned())),
            Some(_) => Err(SourceError::NoVariable),
            None if ServerUrl::parse(engine, text)?.password.is_some() => {
                Err(SourceError::Password(engine))
            }
            None => Ok(Self::Literal(text.to_owned())),
        }
    }

    /// `base` is where relative paths of certificates begin.
    pub(super) fn url(
        &self,
        engine: Engine,
        base: &Path,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<ServerUrl, SourceError> {
        let mut url = match self {
            Self::Literal(url) => ServerUrl::parse_with(engine, url, env)?,
            Self::Variable(name) => {
                let url = env(name).ok_or_else(|| SourceError::Unset(name.clone()))?;
                ServerUrl::parse_with(engine, &url, env)
                    .map_err(|error| SourceError::UrlInVariable(name.clone(), error))?
            }
        };
        for path in url.root_certificate.iter_mut().chain(url.identity.iter_mut().flatten()) {
            *path = base.join(&*path);
        }
        Ok(url)
    }
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The table as it stands in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: String,
    dir: Option<PathBuf>,
    sqlite: Option<PathBuf>,
    postgres: Option<String>,
    mysql: Option<String>,
    redis: Option<String>,
    #[serde(default)]
    when: When,
    /// Each name with its reason.
    #[serde(default)]
    leave_out: BTreeMap<String, String>,
    #[serde(default)]
    show_values: bool,
}

impl Table {
    fn checked_location(&self) -> Result<Location, SourceError> {
        let server = |engine, text: &Option<String>| {
            Some(Address::parse(engine, text.as_ref()?).map(|it| Location::Server(engine, it)))
        };
        let given = [
            self.dir.clone().map(Location::Folder).map(Ok),
            self.sqlite.clone().map(Location::Sqlite).map(Ok),
            server(Engine::Postgres, &self.postgres),
            server(Engine::Mysql, &self.mysql),
            server(Engine::Redis, &self.redis),
        ];
        let mut given = given.into_iter().flatten();
        let (Some(location), None) = (given.next(), given.next()) else {
            return Err(SourceError::NotOneLocation);
        };
        let location = location?;
        if self.name.trim().is_empty() {
            return Err(SourceError::EmptyName);
        }
        if matches!(&location, Location::Folder(path) | Location::Sqlite(path) if path == "") {
            return Err(SourceError::EmptyPath);
        }
        for (left_out, reason) in &self.leave_out {
            if reason.trim().is_empty() {
                return Err(SourceError::NoReason(left_out.clone()));
            }
            if let (Location::Folder(_), Err(error)) = (&location, glob::Pattern::new(left_out)) {
                return Err(SourceError::NoGlob(left_out.clone(), error));
            }
        }
        Ok(location)
    }
}

impl TryFrom<Table> for Source {
    type Error = SourceError;

    fn try_from(table: Table) -> Result<Self, SourceError> {
        let named = |error| SourceError::Named(table.name.clone(), Box::new(error));
        Ok(Self {
            location: table.checked_location().map_err(named)?,
            name: table.name,
            left_out: table.leave_out.into_keys().collect(),
            show_values: table.show_values,
            when: table.when,
            base: PathBuf::new(),
        })
    }
}
