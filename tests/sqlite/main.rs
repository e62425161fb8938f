//! SQLite files: private copies of real ones, those in fixtures, and throwaways.
#![cfg(target_os = "linux")]

mod fixtures;
mod live;
mod random;
mod real;
#[path = "../support/mod.rs"]
mod support;
mod throwaways;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use support::under::PYTHON;
use support::{Lab, Ran, run};

const SHOP: &str = "
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT);
    INSERT INTO customers VALUES (1, 'Ann'), (2, 'Bob');";
const QUEUE: &str = "INSERT INTO outbox (body) VALUES ('Hello' || ' there')";
/// Makes the file so large that it is copied only when a write begins.
const BALLAST: &str = "CREATE TABLE ballast AS SELECT zeroblob(9 << 20) AS bytes";

/// A lab whose package holds `data/shop.db`.
fn shop(journal_mode: &str) -> Lab {
    let lab = Lab::new();
    fs::create_dir(lab.path("package/data")).unwrap();
    let made = format!("PRAGMA journal_mode = {journal_mode}; {SHOP}");
    connect(&lab).execute_batch(&made).unwrap();
    lab
}

fn connect(lab: &Lab) -> Connection {
    Connection::open(lab.path("package/data/shop.db")).unwrap()
}

fn count(database: &Connection, table: &str) -> i64 {
    database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

/// The size and the times of `data` and of all in it. Reading the files would drop our locks.
fn state(lab: &Lab) -> Vec<(PathBuf, [i64; 3])> {
    let folder = lab.path("package/data");
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let stamp =
        |path: &Path| path.metadata().map(|it| [it.size() as _, it.ctime(), it.ctime_nsec()]);
    files.chain([folder]).map(|path| (path.clone(), stamp(&path).unwrap())).collect()
}

/// Runs a command under `dry-test` with these words before it, and asserts that `data` is untouched.
#[track_caller]
fn guarded(lab: &Lab, words: &[&str], command: &[&str]) -> Ran {
    let before = state(lab);
    let ran = run(lab.dry_test(words).arg("--").args(command));
    assert_eq!(state(lab), before, "{}", ran.text);
    ran
}

/// The words that run `sql` on `data/shop.db` in the shell, which stops at an error.
fn shell(sql: &str) -> [&str; 4] {
    ["sqlite3", "-bail", "data/shop.db", sql]
}

/// The words that run a script, in which `connect()` opens `data/shop.db` and commits by itself.
fn python(script: &str) -> [&str; 4] {
    let start = "
import os, sqlite3, subprocess, sys
connect = lambda query='': sqlite3.connect(f'file:data/shop.db?{query}', uri=True, isolation_level=None, timeout=60)
count = lambda db, table='outbox': db.execute(f'SELECT count(*) FROM {table}').fetchone()[0]
queue = lambda db: db.execute('INSERT INTO outbox (body) VALUES (1)')
exec(sys.argv[1])";
    [PYTHON, "-c", start, script]
}
