//! What is MySQL's and MariaDB's own: types, and privileges that hide things in silence.

use dry_test::audit::ErrorKind;
use pretty_assertions::assert_eq;
use rstest::rstest;
use serial_test::serial;

use crate::database::Database;
use crate::database::Engine::{Mysql, Mysql8};
use crate::{assert_fails, findings};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)";

#[rstest]
#[case::invisible_column("ALTER TABLE t ADD v INT INVISIBLE", "UPDATE t SET v = 1", &["t 1 Changed v"])]
#[case::versioned("ALTER TABLE t ADD SYSTEM VERSIONING", "DELETE FROM t", &["t 1 Removed"])]
#[case::other_engine("ALTER TABLE t ENGINE = MyISAM", "DELETE FROM t", &["t 1 Removed"])]
#[case::sequence("CREATE SEQUENCE s NOCACHE", "SELECT nextval(s)", &["sequence s Changed"])]
#[case::procedure("", "CREATE PROCEDURE p() SELECT 1", &["procedure p Added"])]
#[case::event("", "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO SELECT 1", &["event e Added"])]
#[case::names_that_differ_in_case("CREATE TABLE T (v INT)", "INSERT INTO T VALUES (1)", &["T Added"])]
#[serial]
fn everything_is_discovered(#[case] setup: &str, #[case] sql: &str, #[case] expected: &[&str]) {
    let Some(mut db) = Database::create(Mysql, &format!("{TABLE}; {setup}")) else { return };
    assert_eq!(findings(&db.diff_of(sql)), expected);
}

#[test]
#[serial]
fn values_of_every_type_compare_exactly() {
    let columns = [
        ("FLOAT", "1", "1.0000001"),
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551614"),
        ("DECIMAL(30, 25)", "1", "1.0000000000000000000000001"),
        ("DATETIME(6)", "'2000-01-01'", "'2000-01-01 00:00:00.000001'"),
        ("DATE", "'0000-00-00'", "NULL"),
        ("TIME(6)", "'-00:00:00.000001'", "'00:00:00.000001'"),
        ("BIT(9)", "1", "257"),
        ("BLOB DEFAULT x'ff'", "x'ff'", "x'fe'"),
        ("TEXT CHARSET latin1", "'é'", "'è'"),
        ("POINT", "Point(0, 1)", "Point(0, 2)"),
    ];
    let Some(mut db) = Database::create(Mysql, TABLE) else { return };
    let mut edits = String::new();
    for (kind, before, after) in columns {
        db.run(&format!("ALTER TABLE t ADD `{kind}` {kind}; UPDATE t SET `{kind}` = {before}"));
        edits += &format!("UPDATE t SET `{kind}` = {after};");
    }
    let expected = format!("t 1 Changed {}", columns.map(|(kind, ..)| kind).join(" "));
    assert_eq!(findings(&db.diff_of(&edits)), [expected]);
}

#[test]
#[serial]
fn a_url_without_a_database_covers_them_all() {
    let Some(mut db) = Database::create(Mysql, TABLE) else { return };
    let snapshot = db.snapshot_at(db.url().strip_suffix(&db.name).unwrap()).unwrap();
    db.run("DELETE FROM t");
    assert_eq!(findings(&snapshot.diff().unwrap()), [format!("{}.t 1 Removed", db.name)]);
}

#[test]
#[serial]
fn a_login_that_would_not_see_triggers_is_a_failure() {
    let Some(mut db) = Database::create(Mysql, TABLE) else { return };
    let url =
        db.reader("GRANT SELECT, SHOW VIEW ON READER.* TO READER; GRANT ALL ON other.* TO READER");
    assert_fails(db.snapshot_at(&url), ErrorKind::Denied, "needs TRIGGER on");
}

#[test]
#[serial]
fn privileges_may_come_through_a_role_and_a_pattern() {
    let Some(mut db) = Database::create(Mysql, TABLE) else { return };
    let url = db.reader(
        "CREATE OR REPLACE ROLE auditor; GRANT SELECT, SHOW VIEW, TRIGGER ON `audit\\_%`.* TO auditor;
        GRANT auditor TO READER; SET DEFAULT ROLE auditor FOR READER",
    );
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run("DELETE FROM t");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["t 1 Removed"]);
}

#[test]
#[serial]
fn the_server_can_insist_on_tls() {
    let Some(mut db) = Database::create(Mysql, TABLE) else { return };
    let url = db.reader("GRANT ALL ON READER.* TO READER REQUIRE SSL");
    assert!(db.snapshot_at(&url).is_ok());
    assert_fails(
        db.snapshot_at(&format!("{url}?sslmode=disable")),
        ErrorKind::LoginRefused,
        &db.name,
    );
}

const EVERYWHERE: &str = "GRANT SELECT, SHOW VIEW, TRIGGER ON *.*";

#[rstest]
#[serial]
fn a_partial_revoke_is_a_failure(
    #[values("SELECT", "SHOW VIEW", "TRIGGER", "SELECT, SHOW VIEW, TRIGGER")] revoked: &str,
    #[values("READER", "auditor")] holder: &str,
) {
    let Some(mut db) = Database::create(Mysql8, TABLE) else { return };
    let url = db.reader(&format!(
        "DROP ROLE IF EXISTS auditor; CREATE ROLE auditor; GRANT auditor TO READER;
        SET DEFAULT ROLE auditor TO READER; GRANT INSERT ON READER.* TO READER;
        {EVERYWHERE} TO {holder}; REVOKE {revoked} ON READER.* FROM {holder}"
    ));
    let needs = format!("needs {revoked} on `{}`.*, which a partial REVOKE", db.name);
    for url in [&url, url.strip_suffix(&db.name).unwrap()] {
        assert_fails(db.snapshot_at(url), ErrorKind::Denied, &needs);
    }
}

#[test]
#[serial]
fn a_partial_revoke_of_something_else_is_harmless() {
    let Some(mut db) = Database::create(Mysql8, TABLE) else { return };
    let url = db.reader(&format!(
        "{EVERYWHERE} TO READER; GRANT DELETE ON *.* TO READER;
        REVOKE SELECT ON mysql.* FROM READER; REVOKE DELETE ON READER.* FROM READER"
    ));
    let all = db.snapshot_at(url.strip_suffix(&db.name).unwrap()).unwrap();
    let one = db.snapshot_at(&url).unwrap();
    db.run("DELETE FROM t");
    assert_eq!(findings(&one.diff().unwrap()), ["t 1 Removed"]);
    assert_eq!(findings(&all.diff().unwrap()), [format!("{}.t 1 Removed", db.name)]);
}

#[test]
#[serial]
fn a_pattern_gives_nothing_where_partial_revokes_are_on() {
    let Some(mut db) = Database::create(Mysql8, TABLE) else { return };
    let url = db.reader(
        "GRANT SELECT, SHOW VIEW, TRIGGER ON `audit%`.* TO READER; GRANT SELECT ON READER.* TO READER",
    );
    assert_fails(db.snapshot_at(&url), ErrorKind::Denied, "needs SHOW VIEW, TRIGGER on");
}

#[rstest]
#[case::of_the_login("", "READER", "READER")]
#[case::of_its_role("", "auditor", "auditor")]
#[case::of_a_nested_role(
    "CREATE OR REPLACE ROLE nested; GRANT nested TO auditor;",
    "nested",
    "auditor"
)]
#[serial]
fn a_narrower_grant_that_hides_a_pattern_is_a_failure(
    #[case] setup: &str,
    #[case] wide: &str,
    #[case] narrow: &str,
) {
    let Some(mut db) = Database::create(Mysql, TABLE) else { return };
    let url = db.reader(&format!(
        "CREATE OR REPLACE ROLE auditor; GRANT auditor TO READER; SET DEFAULT ROLE auditor FOR READER;
        {setup} GRANT SELECT, SHOW VIEW, TRIGGER ON `audit%`.* TO {wide};
        GRANT SELECT ON READER.* TO {narrow}"
    ));
    let message = assert_fails(db.snapshot_at(&url), ErrorKind::Denied, "needs SHOW VIEW, TRIGGER");

    let target = message.split(" on ").nth(1).unwrap().split(',').next().unwrap();
    db.run(&format!("GRANT SELECT, SHOW VIEW, TRIGGER ON {target} TO {}", db.name));
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run("DELETE FROM t");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["t 1 Removed"]);
}
