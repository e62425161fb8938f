//! Why a conversation with a server failed.

use std::io;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the server closed the connection")]
    Closed,
    #[error("the server's answer has an unexpected form")]
    Malformed,
    /// The server's own message, which starts with a code such as `NOPERM`.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    LoginRefused(String),
    #[error("it takes Redis 7 or Valkey, and the server's version is {0}")]
    TooOld(String),
    #[error("the server is one node of a cluster, or a sentinel, and has only part of the keys")]
    NotStandalone,
}

impl Error {
    /// The server repeats the arguments of a command that it does not know, passwords included.
    pub fn refused(message: &str) -> Self {
        Self::Refused(message.split(", with args").next().unwrap_or_default().to_owned())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
