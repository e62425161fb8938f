//! The unmodified `mysql` crate, which dials production. `tests/databases/mysql` runs these.

#[path = "../../../databases/mysql/hazards.rs"]
mod hazards;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use dry_test::audit::{Edit, Value};
use dry_test::{Action, DatabaseChange, Dry, Effects, dry, dry_test};
use mysql::prelude::Queryable;
use mysql::{Conn, TxOpts};
use rstest::rstest;

use self::hazards::send;
use crate::package;

fn connect() -> Conn {
    hazards::connect(&fs::read_to_string(package("production-port")).unwrap())
}

#[track_caller]
fn run(connection: &mut Conn, steps: &str) {
    send(connection, steps, false).unwrap_or_else(|error| panic!("{steps}: {error}"));
}

#[track_caller]
fn number(connection: &mut Conn, query: &str) -> i64 {
    connection.query_first(query).unwrap().unwrap()
}

/// For each effect: what it is about, and its statements.
fn described(effects: &Effects) -> Vec<String> {
    let describe = |action: &Action| {
        let Action::Database(effect) = action else { panic!("{effects}") };
        let subject = match &effect.change {
            DatabaseChange::Rows { table, edit, .. } => format!("{edit:?} {table}"),
            DatabaseChange::Schema { kind, name, edit, .. } => format!("{edit:?} {kind} {name}"),
            DatabaseChange::Undone { name, .. } => format!("Undone {name}"),
            _ => "Stopped".to_owned(),
        };
        let statements: Vec<_> = effect.statements.iter().map(|it| &*it.text).collect();
        format!("{subject}: {}", statements.join(" | "))
    };
    effects.iter().map(|effect| describe(&effect.action)).collect()
}

#[dry_test(database = "shop")]
fn leaks() {
    connect().exec_drop("INSERT INTO outbox (body) VALUES (?)", ("hello",)).unwrap();
}

#[dry_test(database = "shop")]
fn throwaway_reads_and_what_is_never_committed_are_clean() {
    let mut shop = connect();
    let name = shop.exec_first("SELECT name FROM production.customers WHERE id = ?", (2,));
    assert_eq!(name.unwrap(), Some("Bo;b".to_owned()));
    let counted = "SELECT count(*) FROM information_schema.views WHERE table_schema = 'production'";
    assert_eq!(number(&mut shop, counted), 2);
    let long = vec![b'x'; 17_000_000];
    if number(&mut shop, "SELECT @@max_allowed_packet") > 20_000_000 {
        assert!(shop.exec_first("SELECT ?", (&long,)).unwrap() == Some(long));
    }
    run(&mut shop, "BEGIN; DELETE FROM customers");
    assert_eq!(number(&mut shop, "SELECT row_count()"), 2);
    run(&mut shop, "ROLLBACK | CALL queue(0) | <reset> | <change user> | USE anything");
    run(
        &mut shop,
        "CREATE DATABASE IF NOT EXISTS production; CREATE TABLE IF NOT EXISTS outbox (id INT)",
    );
    run(
        &mut shop,
        "CREATE TEMPORARY TABLE a (id INT); INSERT INTO a VALUES (1); TRUNCATE a; DROP TABLE a",
    );
    assert!(
        send(&mut shop, "SELECT 1; SELECT * FROM mysql.user; DELETE FROM customers", false)
            .is_err()
    );
    run(&mut shop, "SET autocommit = 0; UPDATE customers SET name = 'never committed'");
}

#[dry_test(database = "shop")]
fn throwaway_writes_are_named_with_their_statements(dry: Dry) {
    let mut shop = connect();
    let mut check = |steps: &str, wanted: &[&str]| {
        let mut found = described(&dry.capture(|| run(&mut shop, steps)));
        found.sort();
        assert_eq!(found, wanted, "{steps}");
    };
    check("SELECT 1; CALL queue(1); SELECT 2", &["Undone outbox: CALL queue(1)"]);
    let rename = "UPDATE customers SET name = 'Al' WHERE id = 1";
    check(rename, &[&format!("Added history: {rename}"), &format!("Changed customers: {rename}")]);
    check("BEGIN; SAVEPOINT a; DELETE FROM history; ROLLBACK TO a; COMMIT", &[]);
    let (visit, leave) = ("INSERT INTO visits VALUES (1)", "DELETE FROM visits");
    check(
        &format!("BEGIN; {visit}; {leave}; ROLLBACK"),
        &[&format!("Undone visits: {visit} | {leave}")],
    );
    check("TRUNCATE history", &["Removed history: TRUNCATE history"]);
    check("CREATE TABLE a (id INT)", &["Added table a: CREATE TABLE a (id INT)"]);
    check(
        "INSERT INTO a SET id = 1; DELETE FROM a",
        &["Undone a: INSERT INTO a SET id = 1 | DELETE FROM a"],
    );
    check(
        "CREATE VIEW v AS SELECT 1; DROP VIEW v",
        &["Undone v: CREATE VIEW v AS SELECT 1 | DROP VIEW v"],
    );
}

#[dry_test(database = "shop")]
fn throwaway_statements_about_the_whole_server_are_stopped(dry: Dry) {
    let mut shop = connect();
    let own: String = shop.query_first("SELECT database()").unwrap().unwrap();
    for statement in [
        "CREATE USER intruder",
        "SET PASSWORD TO RANDOM",
        "CREATE DATABASE other",
        "DROP DATABASE production",
        &format!("DROP DATABASE {own}"),
        "SET GLOBAL max_connections = 50",
        "SELECT 1 INTO OUTFILE 'rows'",
        "LOAD DATA INFILE 'auto.cnf' INTO TABLE history",
        "FLUSH PRIVILEGES",
        "DELETE FROM mysql.db",
    ] {
        let effects = dry.capture(|| send(&mut shop, statement, false).unwrap_err());
        assert_eq!(described(&effects), [format!("Stopped: {statement}")]);
    }
    let visible: Vec<String> =
        shop.query("SHOW DATABASES WHERE `Database` NOT LIKE '%_schema'").unwrap();
    assert_eq!(visible, [own]);
}

#[rstest]
#[dry_test(database = "shop", allow_write = "shop:*")]
fn throwaway_shows_nothing_of_another_test(dry: Dry, #[values(1, 2, 3, 4, 5, 6, 7, 8, 9)] own: u8) {
    let (mut writer, mut reader) = (connect(), connect());
    assert_eq!(number(&mut reader, "SELECT queued() + count(*) FROM history"), 0);
    let step =
        ["DROP VIEW a_names", "UPDATE customers SET name = 'Al'", "DO 1"][usize::from(own % 3)];
    run(
        &mut writer,
        &format!("SELECT * FROM a_names; {step}; INSERT INTO outbox (body) VALUES ({own})"),
    );
    assert_eq!(reader.query::<(u8, u8), _>("SELECT * FROM outbox").unwrap(), [(1, own)]);
    let changes = dry.database("shop").changes();
    assert_eq!(changes.added("history").len(), if own % 3 == 1 { 2 } else { 0 });
}

#[dry_test(database = "shop")]
fn throwaway_random_transactions_give_exactly_their_committed_changes(dry: Dry) {
    let (mut rng, mut shop, mut committed) =
        (fastrand::Rng::with_seed(16), connect(), BTreeMap::new());
    let tables = ["t0", "t1", "t2"];
    let create =
        |table| run(&mut shop, &format!("CREATE TABLE {table} (id INT PRIMARY KEY, n INT)"));
    dry.arrange(|| tables.map(create));
    for _ in 0..25 {
        dry.arrange(|| {});
        let (before, mut written) = (committed.clone(), BTreeSet::new());
        let effects = dry.capture(|| {
            for _ in 0..rng.usize(..4) {
                let (mut rows, mut touched) = (committed.clone(), written.clone());
                let mut saved = (rows.clone(), touched.clone());
                run(&mut shop, "BEGIN; SAVEPOINT s");
                for _ in 0..rng.usize(..6) {
                    let (table, id, n) = (tables[rng.usize(..3)], rng.i64(0..3), rng.u8(..3));
                    let (statement, writes) = match rng.u8(..8) {
                        0 => {
                            saved = (rows.clone(), touched.clone());
                            ("SAVEPOINT s".to_owned(), false)
                        }
                        1 => {
                            (rows, touched) = saved.clone();
                            ("ROLLBACK TO SAVEPOINT s".to_owned(), false)
                        }
                        2..5 => (
                            format!("DELETE FROM {table} WHERE id = {id}"),
                            rows.remove(&(table, id)).is_some(),
                        ),
                        _ => {
                            rows.insert((table, id), n);
                            (format!("REPLACE INTO {table} VALUES ({id}, {n})"), true)
                        }
                    };
                    touched.extend(writes.then_some(table));
                    send(&mut shop, &statement, rng.bool()).unwrap();
                }
                let ending = ["COMMIT", "BEGIN", "ROLLBACK", "<reset>"][rng.usize(..4)];
                run(&mut shop, ending);
                if matches!(ending, "COMMIT" | "BEGIN") {
                    (committed, written) = (rows, touched);
                }
            }
        });
        let lines = described(&effects);
        let named: BTreeSet<_> =
            lines.iter().map(|line| line.split([' ', ':']).nth(1).unwrap()).collect();
        assert_eq!(named, written);
        let edit = |key: &(&str, i64)| {
            let edit = match (before.get(key), committed.get(key)) {
                (old, new) if old == new => return None,
                (None, _) => Edit::Added,
                (_, None) => Edit::Removed,
                _ => Edit::Changed,
            };
            Some((key.0.to_owned(), Value::from(key.1), edit))
        };
        let expected: BTreeSet<_> =
            before.keys().chain(committed.keys()).filter_map(edit).collect();
        let changes = dry.database("shop").changes();
        let rows = changes.tables.iter().flat_map(|it| {
            it.rows.iter().map(|row| (it.name.clone(), row.key[0].1.clone(), row.edit))
        });
        assert_eq!(rows.collect::<BTreeSet<_>>(), expected);
    }
}

#[rstest]
#[dry_test(timeout = "600s")]
fn query_stops_each_hazard(dry: Dry, #[values(false, true)] is_binary: bool) {
    let targets = fs::read_to_string(package("targets")).unwrap();
    let (victim, files) = targets.split_once(' ').unwrap();
    let mut production = connect();
    for hazard in hazards::hazards(&mut production) {
        let hazard = hazards::filled(hazard, 0, victim.parse().unwrap(), files);
        let (mut sent, mut production) = (Ok(()), connect());
        let lines = described(&dry.capture(|| sent = send(&mut production, &hazard, is_binary)));
        let Err(mysql::Error::MySqlError(refusal)) = sent else { panic!("{hazard}: {sent:?}") };
        // Several statements in one are a syntax error when they are prepared.
        if is_binary && refusal.code == 1064 && hazard.contains("; ") {
            continue;
        }
        let is_named = |line: &String| hazard.contains(line.trim_start_matches("Stopped: "));
        assert!(!lines.is_empty() && lines.iter().all(is_named), "{hazard}: {lines:?} {refusal}");
        assert!([1399, 1792].contains(&refusal.code), "{hazard}: {refusal}");
        assert_eq!(number(&mut production, "SELECT count(*) FROM customers"), 2);
    }
}

#[rstest]
#[dry_test]
fn query_reads_in_any_transaction(#[values(false, true)] is_binary: bool) {
    let mut production = connect();
    let never_run = production.prep("INSERT INTO outbox VALUES (?, ?)").unwrap();
    assert_eq!(never_run.num_params(), 2);
    for (begin, end) in [
        ("BEGIN WORK", "COMMIT AND CHAIN | ROLLBACK"),
        ("START TRANSACTION /*!40100 WITH CONSISTENT SNAPSHOT */, READ WRITE", "COMMIT"),
        ("SET TRANSACTION ISOLATION LEVEL READ COMMITTED | BEGIN", "COMMIT"),
        ("SET SESSION TRANSACTION READ WRITE | SET @@autocommit = 0", "SET autocommit = 1"),
        (
            "BEGIN | SAVEPOINT a",
            "ROLLBACK TO SAVEPOINT a | RELEASE SAVEPOINT a | UNLOCK TABLES | COMMIT",
        ),
        ("XA START 'a'", "XA END 'a' | XA PREPARE 'a' | XA COMMIT 'a'"),
    ] {
        send(&mut production, begin, is_binary).unwrap();
        send(
            &mut production,
            "CALL names() | SELECT 'INTO OUTFILE', @@global.port, queued()",
            is_binary,
        )
        .unwrap();
        assert!(production.query_drop("SELECT missing").is_err());
        assert_eq!(
            production.exec_first("SELECT name FROM a_names LIMIT ?", (1,)).unwrap(),
            Some("Ann".to_owned())
        );
        send(&mut production, end, is_binary).unwrap();
    }
    run(
        &mut production,
        "SET @s = 'SELECT ?'; PREPARE s FROM @s; EXECUTE s USING @s; DROP PREPARE s;",
    );
    run(&mut production, "SELECT SQL_CALC_FOUND_ROWS * FROM customers LIMIT 1");
    assert_eq!(number(&mut production, "SELECT found_rows()"), 2);
    production.start_transaction(TxOpts::default()).unwrap().commit().unwrap();
}
