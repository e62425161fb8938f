//! What the audit, the throwaways and the relay all need of Redis: its wire format, a client, and
//! what its commands do.

mod client;
mod commands;
mod error;
mod reply;
mod scan;
mod words;

use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) use client::{Client, Info, login, named_database};
pub(crate) use commands::{Commands, Kind};
pub(crate) use error::Error;
pub(crate) use reply::{Reply, number};
pub(crate) use scan::Scan;
use words::shown;
pub(crate) use words::{Monitored, quoted, split};

/// A command's name and arguments.
pub(crate) type Words = Vec<Vec<u8>>;

/// Appends a command in the form that every server reads alike.
pub(crate) fn encode(words: &[impl AsRef<[u8]>], out: &mut Vec<u8>) {
    encode_head(b'*', words.len(), out);
    for word in words {
        encode_head(b'$', word.as_ref().len(), out);
        out.extend_from_slice(word.as_ref());
        out.extend_from_slice(b"\r\n");
    }
}

fn encode_head(mark: u8, length: usize, out: &mut Vec<u8>) {
    out.push(mark);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

/// The server's log does not tell clients on a Unix socket apart. So the relay notes who sent a
/// command under this number, as if each were a session.
pub(crate) fn session_of(words: &[Vec<u8>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    words.hash(&mut hasher);
    hasher.finish()
}

/// The "table" that a key belongs to: its text before the first colon. Outside the default
/// database that is `db2.session`, as a table of another schema would be named.
pub(crate) fn table_of(other_database: Option<u32>, key: &[u8]) -> String {
    let prefix = key.split(|&byte| byte == b':').next().unwrap_or_default();
    let prefix = String::from_utf8_lossy(prefix);
    other_database.map_or_else(|| prefix.to_string(), |number| format!("db{number}.{prefix}"))
}
