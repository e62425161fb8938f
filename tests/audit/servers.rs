//! What must hold alike on PostgreSQL and MariaDB: logins, privileges, locks and TLS.

use std::env;
use std::net::TcpListener;
use std::thread;

use dry_test::audit::ErrorKind;
use rstest::rstest;
use serial_test::serial;

use crate::database::Engine::{self, Mysql, Postgres};
use crate::database::{Database, READER_PASSWORD};
use crate::{assert_fails, findings};

const TABLES: &str = "CREATE TABLE open (id INTEGER PRIMARY KEY); CREATE TABLE secret (id INTEGER)";

fn servers_file(name: &str) -> String {
    format!("{}/{name}", env::var("DRY_TEST_DATABASES").unwrap())
}

#[rstest]
#[serial]
fn a_login_that_can_only_read_is_enough(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, TABLES) else { return };
    let url = db.read_only_login();
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run("INSERT INTO open VALUES (1); CREATE VIEW v AS SELECT 1 AS one");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["open 1 Added", "view v Added"]);
}

#[rstest]
#[serial]
fn a_table_that_may_not_be_read_is_a_failure(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, TABLES) else { return };
    let url = db.reader("GRANT SELECT ON open TO READER");
    assert_fails(
        db.snapshot_at(&url),
        ErrorKind::Denied,
        db.pick("", "table secret", "needs SELECT"),
    );
}

#[rstest]
#[serial]
fn a_refused_login_is_a_failure_that_shows_no_password(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, TABLES) else { return };
    let url = db.read_only_login();
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run(&format!(
        "ALTER USER {} {} 'rotated'",
        db.name,
        db.pick("", "PASSWORD", "IDENTIFIED BY")
    ));
    let message = assert_fails(snapshot.diff(), ErrorKind::LoginRefused, &db.name);
    assert!(
        !message.contains(READER_PASSWORD) && !format!("{snapshot:?}").contains(READER_PASSWORD)
    );
    assert_fails(
        db.snapshot_at(&url.replace(READER_PASSWORD, "")),
        ErrorKind::LoginRefused,
        "password",
    );
}

#[rstest]
#[serial]
fn a_missing_database_is_a_failure(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(db) = Database::create(engine, TABLES) else { return };
    assert_fails(db.snapshot_at(&format!("{}_typo", db.url())), ErrorKind::Missing, "_typo");
}

#[rstest]
#[serial]
fn a_server_that_hangs_up_is_a_failure(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(db) = Database::create(engine, TABLES) else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{}?port={}", db.url(), listener.local_addr().unwrap().port());
    thread::spawn(move || drop(listener.accept()));
    assert_fails(db.snapshot_at(&url), ErrorKind::Unreachable, "cannot be reached");
}

#[rstest]
#[serial]
fn a_locked_table_is_a_failure(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, TABLES) else { return };
    db.run(db.pick("", "BEGIN; LOCK TABLE secret", "LOCK TABLES secret WRITE"));
    assert_fails(db.snapshot(), ErrorKind::Locked, "imeout");
}

#[rstest]
#[serial]
fn tls_is_verified_on_request(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(db) = Database::create(engine, TABLES) else { return };
    let with = |query: &str| db.snapshot_at(&format!("{}?{query}", db.url()));
    let root = format!("sslrootcert={}", servers_file("root.pem"));
    for accepted in ["sslmode=disable", "sslmode=require", &root] {
        assert!(with(accepted).unwrap().diff().unwrap().is_unchanged());
    }
    let other_root = format!("sslmode=require&sslrootcert={}", servers_file("other-root.pem"));
    for refused in ["sslmode=verify-full", &other_root, &format!("{root}&host=localhost")] {
        assert_fails(with(refused), ErrorKind::Unreachable, "certificate");
    }
}

#[rstest]
#[serial]
fn a_unix_socket_serves_too(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, TABLES) else { return };
    let socket = servers_file(db.pick("", "", "mariadb.sock"));
    let url = format!("{}?host={socket}", db.read_only_login());
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run("INSERT INTO open VALUES (1)");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["open 1 Added"]);
}
