//! One `[[audit]]` table: real data that is compared with itself.

#[cfg(test)]
mod tests;
mod url;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) use url::TlsMode;
pub(crate) use url::{Engine, ServerUrl};

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Endpoint {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

/// A folder or database to audit.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Source {
    name: String,
    location: Location,
    left_out: Vec<String>,
    show_values: bool,
    /// The folder of `dry-test.toml`.
    base: PathBuf,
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

    /// A server's URL, with its root certificate's path resolved.
    pub fn url(&self, env: &dyn Fn(&str) -> Option<String>) -> Result<ServerUrl, String> {
        let Location::Server(engine, address) = &self.location else {
            return Err("it is no server".to_owned());
        };
        let mut url = address.resolve(*engine, env)?;
        url.root_certificate = url.root_certificate.map(|path| self.base.join(path));
        Ok(url)
    }

    /// Every known way to reach the server. Empty if the URL is unusable, which fails the audit.
    pub fn endpoints(&self, env: &dyn Fn(&str) -> Option<String>) -> Vec<Endpoint> {
        self.url(env).map(|url| url.every_endpoint()).unwrap_or_default()
    }
}

impl Address {
    fn parse(engine: Engine, text: String) -> Result<Self, String> {
        match text.strip_prefix("env:") {
            Some(name) if is_variable_name(name) => Ok(Self::Variable(name.to_owned())),
            Some(_) => Err("`env:` must be followed by the name of a variable".to_owned()),
            None if ServerUrl::parse(engine, &text)?.password.is_some() => Err(format!(
                "the URL holds a password, and tests can read this file: \
                 put it in a variable and write `{} = \"env:NAME\"`",
                engine.key()
            )),
            None => Ok(Self::Literal(text)),
        }
    }

    fn resolve(
        &self,
        engine: Engine,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<ServerUrl, String> {
        match self {
            Self::Literal(url) => ServerUrl::parse(engine, url),
            Self::Variable(name) => {
                let url = env(name).ok_or_else(|| format!("the variable {name} is not set"))?;
                ServerUrl::parse(engine, &url).map_err(|problem| format!("in {name}, {problem}"))
            }
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The table as it stands in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: String,
    dir: Option<PathBuf>,
    sqlite: Option<PathBuf>,
    postgres: Option<String>,
    mysql: Option<String>,
    /// Each name with its reason.
    #[serde(default)]
    leave_out: BTreeMap<String, String>,
    #[serde(default)]
    show_values: bool,
}

impl TryFrom<Written> for Source {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { name, dir, sqlite, postgres, mysql, leave_out, show_values } = written;
        let fault = |problem: &str| format!("audit {name:?}: {problem}");
        let server = |engine, text| match Address::parse(engine, text) {
            Ok(address) => Ok(Location::Server(engine, address)),
            Err(problem) => Err(fault(&problem)),
        };
        let location = match (dir, sqlite, postgres, mysql) {
            (Some(path), None, None, None) => Location::Folder(path),
            (None, Some(path), None, None) => Location::Sqlite(path),
            (None, None, Some(text), None) => server(Engine::Postgres, text)?,
            (None, None, None, Some(text)) => server(Engine::Mysql, text)?,
            _ => return Err(fault("give exactly one of `dir`, `sqlite`, `postgres` and `mysql`")),
        };
        if name.trim().is_empty() {
            return Err(fault("`name` is empty"));
        }
        if matches!(&location, Location::Folder(path) | Location::Sqlite(path) if path == "") {
            return Err(fault("the path is empty"));
        }
        for (left_out, reason) in &leave_out {
            if reason.trim().is_empty() {
                return Err(fault(&format!("leaving out {left_out:?} needs a reason")));
            }
            if let (Location::Folder(_), Err(error)) = (&location, glob::Pattern::new(left_out)) {
                return Err(fault(&format!("{left_out:?} is no glob: {}", error.msg)));
            }
        }
        Ok(Self {
            name,
            location,
            left_out: leave_out.into_keys().collect(),
            show_values,
            base: PathBuf::new(),
        })
    }
}
