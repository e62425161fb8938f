//! A register of hives, with a log of what happened to them.

use std::env;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::{Result, deployment};

/// The real database, unless `COLONY_DB` redirects to another.
pub fn database() -> Result<PathBuf> {
    env::var_os("COLONY_DB").map_or_else(|| deployment::path("colony.db"), |path| Ok(path.into()))
}

/// Opens a database, and makes its tables if they are missing.
pub fn open(path: &Path) -> Result<Connection> {
    let database = Connection::open(path)?;
    database.execute_batch(
        "CREATE TABLE IF NOT EXISTS hives (id INTEGER PRIMARY KEY, name TEXT);
         CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, text TEXT);",
    )?;
    Ok(database)
}

/// Adds a hive to the database at `path`.
pub fn add_hive(path: &Path, name: &str) -> Result<()> {
    open(path)?.execute("INSERT INTO hives (name) VALUES (?)", [name])?;
    Ok(())
}

/// Logs to the database at `path`. A failure to log stops nothing.
pub fn log_event(path: &Path, text: &str) {
    let insert = |database: Connection| {
        Ok(database.execute("INSERT INTO events (text) VALUES (?)", [text])?)
    };
    if let Err(error) = open(path).and_then(insert) {
        eprintln!("warning: not logged: {error}");
    }
}
