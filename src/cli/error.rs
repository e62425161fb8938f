//! Why a command that runs a program could not do so.

use std::io;
use std::path::PathBuf;

use crate::config::stubs::StubsError;
use crate::config::{CONFIG_FILE, OptionError};
use crate::wire::Trouble;
use crate::{supervisor, switch};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("there is no program {0:?}")]
    NoProgram(PathBuf),
    #[error("no {CONFIG_FILE} here or above has an [[audit]]")]
    NothingToAudit,
    #[error(
        "--allow-write {0:?} needs --fixture or --files, since the current folder is never changed"
    )]
    WriteInPlace(String),
    #[error(
        "{0} cannot work inside another seal or guard, which alone sees what is refused; give it to the outer command"
    )]
    InsideGuard(&'static str),
    #[error("cannot {0} {1:?}: {2}")]
    Path(&'static str, PathBuf, io::Error),
    #[error("cannot print: {0}")]
    Print(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Option(#[from] OptionError),
    #[error(transparent)]
    Stubs(#[from] StubsError),
    #[error(transparent)]
    Supervisor(#[from] supervisor::Error),
    #[error(transparent)]
    Switch(#[from] switch::Error),
    #[error(transparent)]
    Job(#[from] Trouble),
}

/// For a failure to do something with `path`.
pub(super) fn cannot(
    verb: &'static str,
    path: impl Into<PathBuf>,
) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Path(verb, path.into(), cause)
}
