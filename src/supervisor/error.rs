//! Why a job could not run, or could not be checked.

use std::io;

use crate::config::{ConfigError, OptionError};
use crate::printable::escape_controls;
use crate::{audit, backend, databases};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{what}: {cause}")]
    Io { what: String, cause: io::Error },
    #[error(transparent)]
    RunFolder(io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Option(#[from] OptionError),
    #[error("--env {}: {}", escape_controls(.0), .1)]
    Given(String, GivenFault),
    #[error(transparent)]
    Audit(#[from] audit::Error),
    #[error(transparent)]
    Database(#[from] databases::Error),
    #[error(
        "this test has no database {0:?}, and has opened no SQLite file of that name; name it in the attribute, as database = {0:?}"
    )]
    UnnamedDatabase(String),
    #[error(transparent)]
    Backend(#[from] backend::Error),
}

/// Why a command line cannot give a variable.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GivenFault {
    #[error("no such variable is set; set it, or give NAME=value")]
    Unset,
    #[error("its value is not UTF-8")]
    NoText,
    #[error("it is an audit's own credential, which no program may see")]
    AuditCredential,
    #[error("it holds a real key of a `keys` grant, which no program may see")]
    RealKey,
    #[error("the seal has no {{{0}}}; `dry-test run` does")]
    Placeholder(String),
}

/// Puts what went wrong in front of its cause.
pub(super) fn context(what: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { what: what.to_owned(), cause }
}
