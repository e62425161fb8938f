//! Snapshots and diffs of real folders and databases.
//!
//! The tests of PostgreSQL and MariaDB need the servers that `.ci/databases start` provides.

#[cfg(unix)]
mod connecting;
mod database;
mod every_engine;
mod folder;
mod mysql;
mod postgres;
mod random_edits;
#[cfg(unix)]
mod redis;
#[cfg(target_os = "linux")]
mod runs;
mod servers;
mod sqlite;
#[path = "../support/mod.rs"]
mod support;

use std::fmt::Debug;

use dry_test::audit::{Diff, Edit, Error, ErrorKind};

/// Every finding as a short line, such as `t 7 Changed note` or `view v Added`.
fn findings(diff: &Diff) -> Vec<String> {
    let mut lines = Vec::new();
    for table in &diff.tables {
        assert_eq!(table.added + table.removed + table.changed, table.rows.len() as u64);
        for row in &table.rows {
            let mut words = vec![table.name.clone()];
            words.extend(row.key.iter().map(|(_, value)| value.to_string().replace('"', "")));
            words.push(format!("{:?}", row.edit));
            let columns = row.columns.iter().filter(|_| row.edit == Edit::Changed);
            words.extend(columns.map(|column| column.name.clone()));
            lines.push(words.join(" "));
        }
    }
    lines.extend(diff.schema.iter().map(|it| format!("{} {} {:?}", it.kind, it.name, it.edit)));
    lines
}

const NOTHING: [&str; 0] = [];

#[track_caller]
fn assert_fails(outcome: Result<impl Debug, Error>, kind: ErrorKind, naming: &str) -> String {
    let error = outcome.expect_err("the audit should not have been able to read");
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(message.contains(naming), "{message}");
    message
}
