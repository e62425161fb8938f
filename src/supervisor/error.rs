//! Why a job could not run, or could not be checked.

use std::io;

use super::given::GivenError;
use crate::config::{ConfigError, OptionError};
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
    #[error(transparent)]
    Given(#[from] GivenError),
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

/// Puts what went wrong in front of its cause.
pub(super) fn context(what: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { what: what.to_owned(), cause }
}
