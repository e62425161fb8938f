//! One `[[database]]` table: a throwaway, of which every test that names it gets a copy.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::check::syntax;
use super::grant::{endpoint, paths};
use super::source::SourceError;
use super::{Address, Endpoint, Engine, Location, ServerUrl, Source};

/// Why a `[[database]]` table cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DatabaseError {
    #[error("database {0:?}: {1}")]
    Named(String, Box<DatabaseError>),
    #[error("a name holds only letters, digits, `_` and `-`")]
    Name,
    #[error("`at` is neither host:port nor the path of a Unix socket")]
    At,
    #[error("SQLite has no `server`")]
    SqliteServer,
    #[error("`setup_command` is empty")]
    EmptyCommand,
    #[error("in `server`, {0}")]
    Server(SourceError),
    #[error("`copy_of` names {0:?}, which is no [[audit]] source of the same engine")]
    CopyOf(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DatabaseEngine {
    #[serde(alias = "postgresql")]
    Postgres,
    #[serde(alias = "mariadb")]
    Mysql,
    #[serde(alias = "valkey")]
    Redis,
    Sqlite,
}

impl DatabaseEngine {
    /// `None` for SQLite.
    pub fn server(self) -> Option<Engine> {
        match self {
            Self::Postgres => Some(Engine::Postgres),
            Self::Mysql => Some(Engine::Mysql),
            Self::Redis => Some(Engine::Redis),
            Self::Sqlite => None,
        }
    }
}

/// Its contents come from `copy_of`, then `setup_command`, then `setup`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub(crate) struct Database {
    pub name: String,
    pub engine: DatabaseEngine,
    pub copy_of: Option<String>,
    pub setup_command: Option<String>,
    /// Files, and folders of migrations.
    pub setup: Vec<PathBuf>,
    /// Where the code looks for it. For SQLite that is a path, as a socket is.
    pub at: Option<Endpoint>,
    /// A scratch server, given as an audit's is.
    pub server: Option<Address>,
    /// The folder of `dry-test.toml`.
    pub base: PathBuf,
}

impl Database {
    /// Resolves relative paths, and checks `copy_of`.
    pub(super) fn anchor(&mut self, base: &Path, sources: &[Source]) -> Result<(), DatabaseError> {
        self.base = base.to_owned();
        self.setup.iter_mut().for_each(|path| *path = base.join(&*path));
        if let Some(Endpoint::Unix(path)) = &mut self.at {
            *path = base.join(&*path);
        }
        let Some(name) = &self.copy_of else { return Ok(()) };
        let fits = |source: &Source| match source.location() {
            Location::Folder(_) => false,
            Location::Sqlite(_) => self.engine == DatabaseEngine::Sqlite,
            Location::Server(engine, _) => self.engine.server() == Some(*engine),
        };
        match sources.iter().any(|source| source.name() == name && fits(source)) {
            true => Ok(()),
            false => Err(DatabaseError::CopyOf(name.clone()).of(&self.name)),
        }
    }

    /// The variable that holds the scratch server's login, which no test needs.
    pub fn variable(&self) -> Option<&str> {
        match &self.server {
            Some(Address::Variable(name)) => Some(name),
            _ => None,
        }
    }

    /// `None` if it runs on a private server.
    pub fn server_url(
        &self,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<ServerUrl>, DatabaseError> {
        let server = self.engine.server().zip(self.server.as_ref());
        let url = server.map(|(engine, address)| address.url(engine, &self.base, env));
        url.transpose().map_err(DatabaseError::Server)
    }
}

impl DatabaseError {
    fn of(self, name: &str) -> Self {
        Self::Named(name.to_owned(), Box::new(self))
    }
}

/// The table as it stands in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: String,
    engine: DatabaseEngine,
    #[serde(default, deserialize_with = "paths")]
    setup: Vec<PathBuf>,
    setup_command: Option<String>,
    copy_of: Option<String>,
    at: Option<String>,
    server: Option<String>,
}

impl Table {
    fn checked(self) -> Result<Database, DatabaseError> {
        let Self { name, engine, setup, setup_command, copy_of, at, server } = self;
        syntax::database_name(&name).map_err(|_| DatabaseError::Name)?;
        if setup_command.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return Err(DatabaseError::EmptyCommand);
        }
        let place = |text: String| match engine {
            DatabaseEngine::Sqlite => Ok(Endpoint::Unix(text.into())),
            _ => endpoint(&text).map_err(|_| DatabaseError::At),
        };
        let address = |text: String| {
            let engine = engine.server().ok_or(DatabaseError::SqliteServer)?;
            Address::parse(engine, &text).map_err(DatabaseError::Server)
        };
        let (at, server) = (at.map(place).transpose()?, server.map(address).transpose()?);
        let base = PathBuf::new();
        Ok(Database { name, engine, copy_of, setup_command, setup, at, server, base })
    }
}

impl TryFrom<Table> for Database {
    type Error = DatabaseError;

    fn try_from(table: Table) -> Result<Self, DatabaseError> {
        let name = table.name.clone();
        table.checked().map_err(|error| error.of(&name))
    }
}
