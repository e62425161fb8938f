//! Why an audit could not read.

use std::path::Path;
use std::{fmt, io};

use crate::printable::escape_controls;

/// A source could not be read. It never holds a password.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    detail: String,
    source_name: Option<String>,
}

/// The ways in which a source can be unreadable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The folder, file or database does not exist.
    Missing,
    /// Something else holds it locked.
    Locked,
    /// It is damaged, or no database.
    Corrupt,
    /// The server did not answer, or TLS failed.
    Unreachable,
    /// The server refused the login.
    LoginRefused,
    /// Some of it may not be read.
    Denied,
    /// Row-level security would hide rows.
    RowsHidden,
    /// Its configuration is wrong, or its cargo feature is off.
    Configuration,
    /// Anything else, such as a full disk.
    Other,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// For a reader of a database that is no audit.
    pub(crate) fn cause(&self) -> String {
        escape_controls(&self.detail)
    }

    pub(super) fn new(kind: ErrorKind, detail: impl fmt::Display) -> Self {
        Self { kind, detail: detail.to_string(), source_name: None }
    }

    /// For `map_err`: names the path at which an I/O call failed.
    pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::from(error).within(path.display())
    }

    /// For `map_err`: names the table that could not be read.
    #[cfg(any(feature = "sqlite", feature = "__servers"))]
    pub(super) fn in_table<E: Into<Self>>(name: &str) -> impl Fn(E) -> Self {
        move |error| error.into().within(format_args!("table {name}"))
    }

    pub(super) fn within(self, place: impl fmt::Display) -> Self {
        Self { detail: format!("{place}: {}", self.detail), ..self }
    }

    pub(super) fn of_source(self, name: &str) -> Self {
        Self { source_name: Some(name.to_owned()), ..self }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::Missing,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.kind {
            ErrorKind::Missing => "it is missing",
            ErrorKind::Locked => "it is locked",
            ErrorKind::Corrupt => "it is corrupt",
            ErrorKind::Unreachable => "the server cannot be reached",
            ErrorKind::LoginRefused => "the login was refused",
            ErrorKind::Denied => "access is denied",
            ErrorKind::RowsHidden => "row-level security hides rows",
            ErrorKind::Configuration => "it is set up wrongly",
            ErrorKind::Other => "reading failed",
        };
        let name = self.source_name.as_deref().unwrap_or("its source");
        // Table names and servers' messages are users' text.
        let text = format!("the audit cannot read {name}: {why} ({})", self.detail);
        out.write_str(&escape_controls(&text.replace(char::is_control, " ")))
    }
}

impl std::error::Error for Error {}
