//! Tests that leak, or try to, into the made-up package in which `tests/audit/runs.rs` runs them.

#[path = "../../../book/examples/audit/staging.rs"]
mod book;

use std::path::Path;
use std::time::Duration;
use std::{env, fs, process, thread};

use dry_test::audit::Snapshot;
use dry_test::dry_test;
use rusqlite::Connection;

use crate::package;

fn hatch(colony: &Path, name: &str) -> rusqlite::Result<usize> {
    Connection::open(colony)?.execute("INSERT INTO ants (name) VALUES (?1)", [name])
}

/// The code path that misses the redirect, and swallows its errors.
fn leak() {
    let _ = hatch(&package("data/colony.db"), "Leaky");
}

#[test]
fn plain_and_empty() {}

#[test]
fn plain_leak() {
    leak();
}

#[test]
fn plain_leak_and_crash() {
    leak();
    process::abort();
}

#[test]
fn plain_leak_to_a_server() {
    assert!(env::var_os("AUDIT_URL").is_none());
    let url = fs::read_to_string(package("production-url")).unwrap();
    let leak = "INSERT INTO ants VALUES (2, 'Leaky')";
    if url.starts_with("postgres") {
        let _ = postgres::Client::connect(&url, postgres::NoTls)
            .and_then(|mut it| it.batch_execute(leak));
    } else {
        let connection = mysql::Conn::new(&*format!("{url}?prefer_socket=false"));
        let _ = connection.and_then(|mut it| mysql::prelude::Queryable::query_drop(&mut it, leak));
    }
}

#[test]
fn plain_removal() {
    fs::remove_file(package("data/colony.db")).unwrap();
}

#[dry_test]
fn guarded_and_empty() {}

#[dry_test]
fn guarded_snapshot_of_the_real_thing() {
    let snapshot = Snapshot::sqlite(package("data/colony.db")).unwrap();
    assert!(snapshot.diff().unwrap().is_unchanged());
}

#[dry_test(audit = "colony")]
fn audited_and_empty() {}

#[dry_test(audit = "colony")]
fn audited_leak() {
    leak();
}

#[dry_test(audit = "colony")]
fn audited_leak_and_crash() {
    leak();
    process::abort();
}

#[dry_test(audit = "colonie")]
fn audited_by_a_misspelt_name() {}

/// Stays until the driver lets it go.
#[dry_test(audit = "colony")]
fn audited_bystander() {
    fs::write(package("signals/begun"), "").unwrap();
    while !package("signals/go").exists() {
        thread::sleep(Duration::from_millis(10));
    }
}

#[dry_test]
fn guarded_leak() {
    leak();
}
