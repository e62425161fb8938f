//! Why a throwaway cannot be prepared, copied or checked.

use std::path::PathBuf;
use std::sync::Arc;
use std::{error, io};

use crate::audit;
use crate::config::DatabaseError;
use crate::printable::{escape_controls, shown};

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Shared, since every test that names the database gets the same error.
    #[error("database {0}: {1}")]
    Named(String, Arc<Error>),
    #[error("it needs dry-test's cargo feature `{0}`, which is off")]
    FeatureOff(&'static str),
    #[error(
        "{program} is not installed: install {package}, or name a scratch server with \
         server = \"env:NAME\" in its [[database]]"
    )]
    NoProgram { program: &'static str, package: &'static str },
    #[error("its `server` is that of the audited source {0}; name a scratch server")]
    ServerIsAudited(String),
    #[error("{}:{line}: {}", shown(file), escape_controls(message))]
    Setup { file: PathBuf, line: usize, message: String },
    #[error("its `setup` names {}, which holds no file to run", shown(.0))]
    EmptySetup(PathBuf),
    #[error("its `setup_command` failed:\n{0}")]
    SetupCommand(String),
    #[error("{0} failed:\n{1}")]
    Program(String, String),
    /// What was being done, and the error of the engine's client.
    #[error("{0}: {1}")]
    Engine(&'static str, Box<dyn error::Error + Send + Sync>),
    #[error("{}: {}", shown(.0), .1)]
    File(PathBuf, io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Config(#[from] DatabaseError),
    #[error(transparent)]
    Audit(#[from] audit::Error),
}

impl Error {
    pub fn of(self, database: &str) -> Self {
        Self::Named(database.to_owned(), Arc::new(self))
    }

    /// With the end of what the program printed.
    pub(super) fn program(name: &str, output: &str) -> Self {
        const SHOWN_LINES: usize = 12;
        let lines: Vec<_> =
            output.lines().map(|it| format!("  | {}", escape_controls(it))).collect();
        Self::Program(name.to_owned(), lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"))
    }

    /// For `map_err`.
    pub(super) fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File(path.into(), cause)
    }

    /// For `map_err`: puts what was being done, such as "cannot make a copy", before its cause.
    pub(super) fn engine<E: Into<Box<dyn error::Error + Send + Sync>>>(
        what: &'static str,
    ) -> impl Fn(E) -> Self {
        move |cause| Self::Engine(what, cause.into())
    }
}
