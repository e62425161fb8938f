//! What is SQLite's own: logs, locks, damage and loose types.

use std::fs;
use std::path::{Path, PathBuf};

use dry_test::audit::{ErrorKind, Snapshot};
use pretty_assertions::assert_eq;
use rstest::rstest;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::database::Engine::{self, Sqlite, SqliteWal};
use crate::database::{Database, numbers};
use crate::{NOTHING, assert_fails, findings};

fn database(engine: Engine) -> Database {
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY, v)";
    Database::create(engine, &format!("{table}; INSERT INTO t SELECT n, 1 FROM {}", numbers(5000)))
        .unwrap()
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    format!("{}{suffix}", path.display()).into()
}

/// The files as a crash would leave them: copies have no locks.
fn crashed(db: &Database, suffixes: &[&str]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("crashed.db");
    overwrite(&path, db, suffixes);
    (folder, path)
}

fn overwrite(path: &Path, db: &Database, suffixes: &[&str]) {
    for suffix in suffixes {
        fs::copy(beside(&db.path(), suffix), beside(path, suffix)).unwrap();
    }
}

#[rstest]
#[case::idle(&[""], &[])]
#[case::log_alone(&["", "-wal"], &["t 1 Changed v"])]
#[case::log_and_index(&["", "-wal", "-shm"], &["t 1 Changed v"])]
fn a_commit_in_the_log_is_seen_and_no_trace_is_left(
    #[case] files: &[&str],
    #[case] expected: &[&str],
) {
    let mut db = database(SqliteWal);
    db.run("PRAGMA wal_checkpoint(TRUNCATE)");
    let (folder, path) = crashed(&db, &[""]);
    let snapshot = Snapshot::sqlite(&path).unwrap();
    db.run("UPDATE t SET v = 2 WHERE id = 1");
    overwrite(&path, &db, files);

    let around = Snapshot::folder(&folder).unwrap();
    assert_eq!(findings(&snapshot.diff().unwrap()), expected);
    assert_eq!(findings(&Snapshot::sqlite(&path).unwrap().diff().unwrap()), NOTHING);
    assert_eq!(findings(&around.diff().unwrap()), NOTHING);
}

#[rstest]
fn edits_are_found_among_rows_that_have_all_moved(#[values(512, 65536)] page_size: u32) {
    let mut db = database(Sqlite);
    db.run("UPDATE t SET v = zeroblob(3000) WHERE id IN (2000, 2001)");
    let snapshot = db.snapshot().unwrap();
    db.run(&format!(
        "DELETE FROM t WHERE id IN (1, 40); UPDATE t SET v = 1.0 WHERE id = 41;
        UPDATE t SET v = CAST(zeroblob(2999) || 'a' AS BLOB) WHERE id = 2001;
        UPDATE t SET id = -7 WHERE id = 5000; PRAGMA page_size = {page_size}; VACUUM"
    ));
    let rows =
        ["-7 Added", "1 Removed", "40 Removed", "41 Changed v", "2001 Changed v", "5000 Removed"];
    let mut expected = rows.map(|row| format!("t {row}")).to_vec();
    expected.push("setting page_size Changed".into());
    assert_eq!(findings(&snapshot.diff().unwrap()), expected);
}

#[test]
fn a_checkpoint_is_no_difference() {
    let mut db = database(SqliteWal);
    let snapshot = db.snapshot().unwrap();
    db.close();
    assert_eq!(findings(&snapshot.diff().unwrap()), NOTHING);
}

#[test]
fn a_crash_in_a_transaction_counts_as_its_rollback() {
    let mut db = database(Sqlite);
    let (folder, path) = crashed(&db, &[""]);
    let (snapshot, committed) = (Snapshot::sqlite(&path).unwrap(), fs::read(&path).unwrap());
    db.run("PRAGMA cache_size = 1; BEGIN; UPDATE t SET v = zeroblob(100)");
    overwrite(&path, &db, &["", "-journal"]);
    assert!(fs::read(&path).unwrap() != committed);

    let around = Snapshot::folder(&folder).unwrap();
    assert_eq!(findings(&snapshot.diff().unwrap()), NOTHING);
    assert_eq!(findings(&around.diff().unwrap()), NOTHING);
}

#[cfg(target_os = "linux")]
#[test]
fn the_locks_of_the_callers_own_connection_survive() {
    use std::os::unix::fs::MetadataExt;

    let db = database(SqliteWal);
    let inode = format!(":{} ", fs::metadata(db.path()).unwrap().ino());
    let is_locked = || fs::read_to_string("/proc/locks").unwrap().contains(&inode);
    assert!(is_locked());
    db.snapshot().unwrap().diff().unwrap();
    assert!(is_locked());
}

#[cfg(unix)]
#[test]
fn the_log_is_found_through_a_link() {
    let mut db = database(SqliteWal);
    let elsewhere = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(db.path(), elsewhere.path().join("link")).unwrap();
    let snapshot = Snapshot::sqlite(elsewhere.path().join("link")).unwrap();
    db.run("DELETE FROM t WHERE id = 9");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["t 9 Removed"]);
}

#[rstest]
#[case::integer_to_real("1", "1.0")]
#[case::integer_to_text("1", "'1'")]
#[case::text_to_blob("'a'", "x'61'")]
#[case::sign_of_zero("0.0", "-0.0")]
#[case::after_a_nul("CAST(x'610062' AS TEXT)", "CAST(x'610063' AS TEXT)")]
#[case::not_utf8("CAST(x'ff' AS TEXT)", "CAST(x'fe' AS TEXT)")]
fn values_compare_by_type_and_bytes(#[case] before: &str, #[case] after: &str) {
    let mut db = database(Sqlite);
    db.run(&format!("UPDATE t SET v = {before} WHERE id = 7"));
    assert_eq!(
        findings(&db.diff_of(&format!("UPDATE t SET v = {after} WHERE id = 7"))),
        ["t 7 Changed v"]
    );
}

#[rstest]
#[case::null_keys("CREATE TABLE u (k TEXT PRIMARY KEY, v); INSERT INTO u VALUES (NULL, 1), (NULL, 2)", &["u Added", "u Removed"])]
#[case::two_part_key("CREATE TABLE u (a, b, v, PRIMARY KEY (b, a)); INSERT INTO u VALUES (1, 2, 1)", &["u 2 1 Changed v"])]
#[case::rowid_hidden("CREATE TABLE u (rowid, _rowid_, OID, v); INSERT INTO u VALUES (NULL, NULL, NULL, 1)", &["u Added", "u Removed"])]
#[case::extreme_rowids(
    "CREATE TABLE u (k INTEGER PRIMARY KEY, v); INSERT INTO u VALUES (-9223372036854775808, 1), (9223372036854775807, 1)",
    &["u -9223372036854775808 Changed v", "u 9223372036854775807 Changed v"]
)]
#[case::generated("CREATE TABLE u (k PRIMARY KEY, v, s AS (v) STORED, r AS (v)); INSERT INTO u VALUES (1, 1)", &["u 1 Changed v s"])]
#[case::utf16("PRAGMA encoding = 'UTF-16le'; CREATE TABLE u (k PRIMARY KEY, v); INSERT INTO u VALUES ('é', 1)", &["u é Changed v"])]
#[case::largest_pages("PRAGMA page_size = 65536; CREATE TABLE u (k PRIMARY KEY, v); INSERT INTO u VALUES (1, 1)", &["u 1 Changed v"])]
fn unusual_tables_are_read(#[case] setup: &str, #[case] expected: &[&str]) {
    let mut db = Database::create(Sqlite, setup).unwrap();
    assert_eq!(findings(&db.diff_of("UPDATE u SET v = 5 WHERE v = 1")), expected);
}

#[test]
fn a_virtual_table_is_seen_through_its_storage() {
    let mut db = Database::create(Sqlite, "CREATE VIRTUAL TABLE search USING fts5 (body)").unwrap();
    let diff = db.diff_of("INSERT INTO search VALUES ('hello')");
    assert_eq!(diff.rows("search_content")[0].after("c0"), Some(&"hello".into()));
}

#[test]
fn the_applications_own_collation_is_not_needed() {
    let db = Database::create(Sqlite, "").unwrap();
    let application = Connection::open(db.path()).unwrap();
    application.create_collation("backwards", |a, b| b.cmp(a)).unwrap();
    let setup = "CREATE TABLE u (k TEXT COLLATE backwards PRIMARY KEY) WITHOUT ROWID; INSERT INTO u VALUES ('a'), ('c')";
    application.execute_batch(setup).unwrap();
    let snapshot = db.snapshot().unwrap();
    application.execute_batch("INSERT INTO u VALUES ('b')").unwrap();
    assert_eq!(findings(&snapshot.diff().unwrap()), ["u b Added"]);
}

#[test]
fn an_empty_file_is_an_empty_database() {
    let mut db = Database::create(Sqlite, "").unwrap();
    assert_eq!(
        findings(&db.diff_of("CREATE TABLE u (v); INSERT INTO u VALUES (1)")),
        ["u Added", "table u Added"]
    );
}

#[test]
fn a_missing_file_is_a_failure_and_is_not_created() {
    let mut db = database(Sqlite);
    let snapshot = db.snapshot().unwrap();
    db.close();
    fs::remove_file(db.path()).unwrap();
    assert_fails(snapshot.diff(), ErrorKind::Missing, ".db");
    assert_fails(db.snapshot(), ErrorKind::Missing, ".db");
    assert!(!db.path().exists());
}

#[test]
fn a_locked_database_is_a_failure() {
    let mut db = database(Sqlite);
    db.run("BEGIN EXCLUSIVE");
    assert_fails(db.snapshot(), ErrorKind::Locked, ".db");
}

#[rstest]
#[case::no_database(|bytes: &mut Vec<u8>| *bytes = b"name,email\n".repeat(100))]
#[case::one_byte(|bytes: &mut Vec<u8>| bytes.truncate(1))]
#[case::cut_at_a_page(|bytes: &mut Vec<u8>| bytes.truncate(3 * 4096))]
#[case::cut_in_a_page(|bytes: &mut Vec<u8>| bytes.truncate(bytes.len() - 100))]
#[case::zeroed_page(|bytes: &mut Vec<u8>| bytes[4 * 4096..5 * 4096].fill(0))]
#[case::garbled_rows(|bytes: &mut Vec<u8>| bytes[4 * 4096 + 2000..][..100].fill(0xff))]
#[case::garbled_schema(|bytes: &mut Vec<u8>| bytes[4000..4096].fill(0xff))]
#[case::page_that_is_its_own_child(|bytes: &mut Vec<u8>| bytes[4096 + 8..4096 + 12].copy_from_slice(&[0, 0, 0, 2]))]
fn a_corrupt_database_is_a_failure_before_and_after(
    #[case] damage: fn(&mut Vec<u8>),
    #[values(Sqlite, SqliteWal)] engine: Engine,
) {
    let mut db = database(engine);
    db.close();
    let snapshot = db.snapshot().unwrap();
    let mut bytes = fs::read(db.path()).unwrap();
    damage(&mut bytes);
    fs::write(db.path(), bytes).unwrap();
    assert_fails(snapshot.diff(), ErrorKind::Corrupt, ".db");
    assert_fails(db.snapshot(), ErrorKind::Corrupt, ".db");
}

#[test]
fn a_damaged_page_is_found_in_a_large_file_too() {
    let mut db = database(Sqlite);
    db.run("CREATE INDEX by_v ON t (v); CREATE TABLE large AS SELECT zeroblob(5000000)");
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'by_v'";
    let root: u16 =
        Connection::open(db.path()).unwrap().query_row(root, [], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(db.path()).unwrap();
    bytes[usize::from(root) * 4096..][..4096].fill(0);
    fs::write(db.path(), bytes).unwrap();
    assert_fails(db.snapshot(), ErrorKind::Corrupt, "index by_v");
}

#[rstest]
fn the_last_byte_of_a_long_row_counts(#[values("", "WITHOUT ROWID")] options: &str) {
    let long = "printf('%20000s', 'a')";
    let setup = format!(
        "CREATE TABLE u (k INTEGER PRIMARY KEY, v) {options}; INSERT INTO u VALUES (1, {long})"
    );
    let mut db = Database::create(Sqlite, &setup).unwrap();
    assert_eq!(findings(&db.diff_of("UPDATE u SET v = replace(v, 'a', 'b')")), ["u 1 Changed v"]);
}

#[test]
fn a_broken_constraint_or_an_unknown_function_is_no_damage() {
    let setup = "CREATE TABLE u (v); INSERT INTO u VALUES (NULL); CREATE TABLE w (v); PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = 'CREATE TABLE u (v NOT NULL)' WHERE name = 'u'";
    let mut db = Database::create(Sqlite, setup).unwrap();
    let diff = db.diff_of(
        "UPDATE sqlite_schema SET sql = 'CREATE TABLE w (v, x AS (own(v)))' WHERE name = 'w'",
    );
    assert_eq!(findings(&diff), ["table w Changed"]);
}
