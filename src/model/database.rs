//! What a test did, or tried to do, to a database.

use serde::{Deserialize, Serialize};

use super::Actor;
use super::audit::{Edit, RowChange};

/// One effect on a database. Nothing of it has reached a real one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DatabaseEffect {
    /// Its name in `dry-test.toml`, or the name of its file.
    pub database: String,
    /// What happened there.
    pub change: DatabaseChange,
    /// The first few statements that did it, where they are known.
    pub statements: Vec<Statement>,
    /// Whether they are in MySQL's dialect, where double quotes hold a string too.
    pub(crate) is_mysql: bool,
}

/// The kinds of effect on a database.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DatabaseChange {
    /// Rows of one table were added, changed or removed.
    #[non_exhaustive]
    Rows {
        /// For Redis, the keys' text before the first colon.
        table: String,
        /// What became of them.
        edit: Edit,
        /// How many they are.
        count: u64,
        /// The first of them, in order of key. Of real data they hold values only on request.
        first: Vec<RowChange>,
        /// Whether they are the keys of Redis.
        are_keys: bool,
    },
    /// A definition, such as a table or an index, was added, changed or removed.
    #[non_exhaustive]
    Schema {
        /// Such as `table` or `index`.
        kind: String,
        /// Its name.
        name: String,
        /// What became of it.
        edit: Edit,
    },
    /// A write was committed, but in the end nothing differs.
    #[non_exhaustive]
    Undone {
        /// The table or definition. Empty where it is not known.
        name: String,
    },
    /// A SQLite file has changed, but its rows cannot be compared.
    #[non_exhaustive]
    Unread {
        /// Why not.
        reason: String,
    },
    /// A `NOTIFY` or a `PUBLISH`.
    #[non_exhaustive]
    Notified {
        /// Its channel.
        channel: String,
        /// The first message's text.
        payload: String,
    },
    /// The statement was not carried out: it would have changed a real database, or a whole server.
    #[non_exhaustive]
    Stopped {
        /// Why, as the server or the guard put it.
        reason: String,
    },
}

/// A SQL statement or a Redis command.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statement {
    /// As it was sent, without the values of its parameters.
    pub text: String,
    /// Who sent it.
    pub by: Actor,
}
