//! What must hold alike on SQLite, PostgreSQL and MariaDB.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use dry_test::audit::{Extent, Value};
use pretty_assertions::assert_eq;
use rstest::rstest;
use serial_test::serial;

use crate::database::Engine::{self, Mysql, Postgres, Sqlite, SqliteWal};
use crate::database::{Database, numbers};
use crate::{NOTHING, findings};

const PEOPLE: &str = "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, note TEXT);
    INSERT INTO people VALUES (1, 'Ann', NULL), (2, 'Bob', ''), (3, NULL, NULL);
    CREATE TABLE log (line TEXT, level INTEGER);
    INSERT INTO log VALUES ('a', 1), ('gone', 0), ('a', 1), (NULL, NULL), ('b', NULL);
    DELETE FROM log WHERE line = 'gone'";

#[rstest]
#[case::beside_a_null("UPDATE people SET name = 'Anne' WHERE id = 1", &["people 1 Changed name"])]
#[case::null_to_empty("UPDATE people SET note = '' WHERE id = 1", &["people 1 Changed note"])]
#[case::empty_to_null("UPDATE people SET note = NULL WHERE id = 2", &["people 2 Changed note"])]
#[case::case_and_padding(
    "UPDATE people SET name = 'ANN' WHERE id = 1; UPDATE people SET name = 'Bob ' WHERE id = 2",
    &["people 1 Changed name", "people 2 Changed name"]
)]
#[case::text_moved_between_columns("UPDATE people SET name = 'Bo', note = 'b' WHERE id = 2", &["people 2 Changed name note"])]
#[case::key("UPDATE people SET id = 10 WHERE id = 2", &["people 2 Removed", "people 10 Added"])]
#[case::third_duplicate("INSERT INTO log VALUES ('a', 1)", &["log Added"])]
#[case::both_duplicates("DELETE FROM log WHERE line = 'a'", &["log Removed", "log Removed"])]
#[case::without_a_key("UPDATE log SET level = 2 WHERE line = 'b'", &["log Added", "log Removed"])]
#[case::untouched("SELECT * FROM people", &[])]
#[case::same_value("UPDATE people SET name = 'x' WHERE id = 1; UPDATE people SET name = 'Ann' WHERE id = 1", &[])]
#[case::rolled_back("BEGIN; DELETE FROM people; ROLLBACK", &[])]
#[case::empty_table("CREATE TABLE fresh (n INTEGER)", &["table fresh Added"])]
#[case::view("CREATE VIEW names AS SELECT name FROM people", &["view names Added"])]
#[case::null_column("ALTER TABLE people ADD COLUMN age INTEGER", &["table people Changed"])]
#[case::dropped_column("ALTER TABLE people DROP COLUMN note", &["people 2 Changed note", "table people Changed"])]
#[case::filled_column(
    "ALTER TABLE people ADD COLUMN age INTEGER DEFAULT 7",
    &["people 1 Changed age", "people 2 Changed age", "people 3 Changed age", "table people Changed"]
)]
#[case::dropped_table("DROP TABLE log", &["log Removed", "log Removed", "log Removed", "log Removed", "table log Removed"])]
#[serial]
fn an_edit_is_reported_exactly(
    #[case] sql: &str,
    #[case] expected: &[&str],
    #[values(Sqlite, SqliteWal, Postgres, Mysql)] engine: Engine,
) {
    let Some(mut db) = Database::create(engine, PEOPLE) else { return };
    assert_eq!(findings(&db.diff_of(sql)), expected);
}

#[rstest]
#[serial]
fn a_diff_holds_the_values_and_says_what_was_read(
    #[values(Sqlite, Postgres, Mysql)] engine: Engine,
) {
    let Some(mut db) = Database::create(engine, PEOPLE) else { return };
    let diff = db.diff_of("UPDATE people SET note = 'zoë' WHERE id = 1");
    assert_eq!(
        diff.read,
        Extent::Database { tables: vec!["log".into(), "people".into()], rows: 7 }
    );
    let row = &diff.rows("people")[0];
    assert_eq!((row.before("note"), row.after("note")), (Some(&Value::Null), Some(&"zoë".into())));
    assert_eq!(diff.rows("log"), []);
}

#[rstest]
#[serial]
fn a_vacuum_is_no_difference(#[values(Sqlite, SqliteWal, Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, PEOPLE) else { return };
    let vacuum = db.pick("VACUUM", "VACUUM FULL", "OPTIMIZE TABLE log, people");
    assert_eq!(findings(&db.diff_of(vacuum)), NOTHING);
}

#[rstest]
#[serial]
fn one_insert_near_the_start_is_one_row(
    #[values("PRIMARY KEY", "")] key: &str,
    #[values(Sqlite, Postgres, Mysql)] engine: Engine,
) {
    let setup = format!(
        "CREATE TABLE t (id INTEGER {key}, v TEXT); INSERT INTO t SELECT 2 * n, 'some text' FROM {}",
        numbers(1000)
    );
    let Some(mut db) = Database::create(engine, &setup) else { return };
    let diff = db.diff_of("INSERT INTO t VALUES (3, 'new')");
    let [row] = diff.rows("t") else { panic!("{diff}") };
    assert_eq!((row.after("id"), row.before("id")), (Some(&3.into()), None));
}

#[rstest]
#[serial]
fn every_row_of_a_large_table_can_change(#[values(Sqlite, Postgres, Mysql)] engine: Engine) {
    let setup = format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO t SELECT n, 0 FROM {}",
        numbers(50_000)
    );
    let Some(mut db) = Database::create(engine, &setup) else { return };
    let diff = db.diff_of("UPDATE t SET v = 1");
    let expected: Vec<_> = (1..=50_000).map(|id| format!("t {id} Changed v")).collect();
    assert!(findings(&diff) == expected, "{} findings", findings(&diff).len());
}

#[rstest]
#[serial]
fn a_trigger_and_an_index_are_reported(#[values(Sqlite, Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, PEOPLE) else { return };
    let action = db.pick(
        "BEGIN SELECT 1; END",
        "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        "SET NEW.note = ''",
    );
    let diff =
        db.diff_of(&format!("CREATE TRIGGER spy BEFORE UPDATE ON people FOR EACH ROW {action}"));
    assert_eq!(
        findings(&diff),
        [db.pick("trigger spy Added", "trigger people.spy Added", "trigger spy Added")]
    );
    let diff = db.diff_of("CREATE INDEX by_level ON log (level)");
    assert_eq!(
        findings(&diff),
        [db.pick("index by_level Added", "index by_level Added", "table log Changed")]
    );
}

#[rstest]
#[serial]
fn a_sequence_shows_a_row_that_was_tidied_away(#[values(Sqlite, Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, PEOPLE) else { return };
    let id = db.pick(
        "INTEGER PRIMARY KEY AUTOINCREMENT",
        "SERIAL PRIMARY KEY",
        "INTEGER PRIMARY KEY AUTO_INCREMENT",
    );
    db.run(&format!("CREATE TABLE t (id {id}, v TEXT)"));
    let tidy_bug = "INSERT INTO t (v) VALUES ('test'); DELETE FROM t";
    let moved = db.pick("sequence t Changed", "sequence t_id_seq Changed", "sequence t Changed");
    assert_eq!(findings(&db.diff_of(tidy_bug)), [db.pick("sequence t Added", moved, moved)]);
    assert_eq!(findings(&db.diff_of(tidy_bug)), [moved]);
}

#[rstest]
#[serial]
fn a_setting_of_the_database_is_reported(#[values(Sqlite, Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, PEOPLE) else { return };
    let name = &db.name;
    let (sql, expected) = db.pick(
        ("PRAGMA user_version = 4".into(), "setting user_version Changed".into()),
        (format!("ALTER DATABASE {name} SET work_mem = '5MB'"), "setting work_mem Added".into()),
        (format!("ALTER DATABASE {name} CHARACTER SET latin1"), format!("schema {name} Changed")),
    );
    assert_eq!(findings(&db.diff_of(&sql)), [expected]);
}

#[rstest]
#[serial]
fn the_last_bit_of_a_number_counts(#[values(Sqlite, Postgres, Mysql)] engine: Engine) {
    let setup = "CREATE TABLE t (id INTEGER PRIMARY KEY, r DOUBLE PRECISION, n BIGINT);
        INSERT INTO t VALUES (1, 0.3, 9007199254740992)";
    let Some(mut db) = Database::create(engine, setup) else { return };
    let diff = db.diff_of("UPDATE t SET r = 0.30000000000000004, n = n + 1");
    let row = &diff.rows("t")[0];
    assert_eq!(row.after("r"), Some(&(0.1 + 0.2).into()));
    assert_eq!(row.after("n"), Some(&9_007_199_254_740_993.into()));
}

#[rstest]
#[serial]
fn names_stay_text(#[values(Sqlite, Postgres, Mysql)] engine: Engine) {
    let (table, column) = ("\"x\"\"`; DROP TABLE t; --\u{1b}[2J\"", "\"a'\"\"`\n b\"");
    let setup = format!(
        "CREATE TABLE {table} (\"order\" INTEGER PRIMARY KEY, {column} TEXT); INSERT INTO {table} VALUES (1, '')"
    );
    let Some(mut db) = Database::create(engine, &setup) else { return };
    let diff = db.diff_of(&format!("UPDATE {table} SET {column} = '\u{1b}[31m'"));
    assert_eq!(diff.tables[0].rows[0].after("a'\"`\n b"), Some(&"\u{1b}[31m".into()));
    let text = diff.to_string();
    assert!(!text.contains('\u{1b}') && text.lines().count() == 3, "{text}");
}

#[rstest]
#[serial]
fn a_snapshot_is_of_one_moment(#[values(Sqlite, SqliteWal, Postgres, Mysql)] engine: Engine) {
    let setup = format!(
        "CREATE TABLE a (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO a VALUES (1, 0);
        CREATE TABLE m (v INTEGER); INSERT INTO m SELECT n FROM {};
        CREATE TABLE z (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO z VALUES (1, 0)",
        numbers(20_000)
    );
    let Some(mut db) = Database::create(engine, &setup) else { return };
    if engine == SqliteWal {
        db.run("PRAGMA wal_autocheckpoint = 8");
    }
    let (path, url, done) = (db.path(), db.url(), AtomicBool::new(false));
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let take = || crate::database::snapshot(engine, &path, &url)?.diff();
            let diffs: Vec<_> = (0..8).map(|_| take()).collect();
            done.store(true, Ordering::Relaxed);
            diffs
        });
        while !done.load(Ordering::Relaxed) && !reader.is_finished() {
            db.run("BEGIN; UPDATE a SET v = v + 1; UPDATE z SET v = v + 1; COMMIT");
            thread::sleep(std::time::Duration::from_micros(500));
        }
        let diffs: Vec<_> = reader.join().unwrap().into_iter().map(Result::unwrap).collect();
        assert!(diffs.iter().any(|diff| !diff.is_unchanged()));
        for diff in diffs {
            assert_eq!(diff.rows("a"), diff.rows("z"));
        }
    });
}
