//! Random edits come back exactly.

use std::cell::RefCell;
use std::collections::BTreeMap;

use dry_test::audit::{Edit, Value};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use rstest::rstest;
use serial_test::serial;

use crate::database::Database;
use crate::database::Engine::{self, Mysql, Postgres, Sqlite, SqliteWal};

type Row = (Option<i64>, Option<String>);
type Rows = BTreeMap<i64, Row>;

#[derive(Clone, Debug)]
enum Step {
    Put(i64, Row),
    /// Keeps the row's length, so that SQLite overwrites it in place.
    ReplaceLastLetter(i64),
    Delete {
        from: i64,
        count: i64,
    },
    Vacuum,
}

fn row() -> impl Strategy<Value = Row> {
    // From empty to several pages long.
    let length =
        prop_oneof![6 => 0..4usize, 6 => 0..200usize, 1 => 900..1100usize, 1 => 3900..13000usize];
    let text = (length, "[ab]").prop_map(|(length, letter)| letter.repeat(length));
    (prop::option::of(prop_oneof![-1..2i64, any::<i64>()]), prop::option::of(text))
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        12 => (-300..300i64, row()).prop_map(|(id, row)| Step::Put(id, row)),
        8 => (-300..300i64).prop_map(Step::ReplaceLastLetter),
        4 => (-300..300i64, 1..40i64).prop_map(|(from, count)| Step::Delete { from, count }),
        1 => Just(Step::Vacuum),
    ]
}

fn insert<'a>(rows: impl IntoIterator<Item = (&'a i64, &'a Row)>) -> String {
    let tuple = |(id, (number, text)): (&i64, &Row)| {
        let number = number.map_or("NULL".into(), |number| number.to_string());
        format!(
            "({id}, {number}, {})",
            text.as_ref().map_or("NULL".into(), |text| format!("'{text}'"))
        )
    };
    format!("INSERT INTO t VALUES {}", rows.into_iter().map(tuple).collect::<Vec<_>>().join(", "))
}

fn apply(step: &Step, rows: &mut Rows, db: &mut Database) {
    match step {
        Step::Put(id, row) => {
            rows.insert(*id, row.clone());
            db.run(&format!("DELETE FROM t WHERE id = {id}; {}", insert([(id, row)])));
        }
        Step::ReplaceLastLetter(from) => {
            let mut texts =
                rows.range_mut(from..).filter_map(|(id, row)| Some((id, row.1.as_mut()?)));
            if let Some((id, text)) = texts.by_ref().take(20).max_by_key(|(_, text)| text.len()) {
                text.pop();
                text.push('z');
                db.run(&format!("UPDATE t SET text = '{text}' WHERE id = {id}"));
            }
        }
        Step::Delete { from, count } => {
            rows.retain(|id, _| !(*from..from + count).contains(id));
            db.run(&format!("DELETE FROM t WHERE id >= {from} AND id < {}", from + count));
        }
        Step::Vacuum => db.run(db.pick("VACUUM", "VACUUM t", "OPTIMIZE TABLE t")),
    }
}

/// An edit, and each column that it lists with its values.
type Finding = (Edit, Vec<(String, Option<Value>, Option<Value>)>);

fn expected(before: &Rows, after: &Rows, has_key: bool) -> Vec<Finding> {
    let values = |rows: &Rows, id: i64| {
        let (number, text) = rows.get(&id)?;
        Some([
            id.into(),
            number.map_or(Value::Null, Value::from),
            text.as_deref().map_or(Value::Null, Value::from),
        ])
    };
    let finding = |edit, old: Option<&[Value; 3]>, new: Option<&[Value; 3]>| {
        let columns = ["id", "number", "text"].into_iter().enumerate().map(|(index, name)| {
            (name.to_owned(), old.map(|row| row[index].clone()), new.map(|row| row[index].clone()))
        });
        (edit, columns.filter(|(_, old, new)| old != new).collect())
    };
    let mut findings = Vec::new();
    for id in -300..300 {
        match (values(before, id), values(after, id)) {
            (old, new) if old == new => {}
            (Some(old), Some(new)) if has_key => {
                findings.push(finding(Edit::Changed, Some(&old), Some(&new)))
            }
            (old, new) => {
                findings.extend(old.map(|old| finding(Edit::Removed, Some(&old), None)));
                findings.extend(new.map(|new| finding(Edit::Added, None, Some(&new))));
            }
        }
    }
    findings
}

#[rstest]
#[case::sqlite_rowid(Sqlite, "INTEGER PRIMARY KEY", "")]
#[case::sqlite_other_key(Sqlite, "BIGINT PRIMARY KEY", "")]
#[case::sqlite_without_rowid(Sqlite, "INTEGER PRIMARY KEY", "WITHOUT ROWID")]
#[case::sqlite_no_key(Sqlite, "INTEGER", "")]
#[case::sqlite_small_moving_pages(
    Sqlite,
    "INTEGER PRIMARY KEY",
    "; PRAGMA page_size = 512; PRAGMA auto_vacuum = FULL; VACUUM"
)]
#[case::sqlite_wal(SqliteWal, "INTEGER PRIMARY KEY", "")]
#[case::postgres(Postgres, "INTEGER PRIMARY KEY", "")]
#[case::postgres_many_pages(Postgres, "INTEGER", "WITH (fillfactor = 10)")]
#[case::mysql(Mysql, "INTEGER PRIMARY KEY", "")]
#[case::mysql_no_key(Mysql, "INTEGER", "")]
#[serial]
fn random_edits_come_back_exactly(#[case] engine: Engine, #[case] id: &str, #[case] options: &str) {
    let setup = format!("CREATE TABLE t (id {id}, number BIGINT, text TEXT) {options}");
    let Some(db) = Database::create(engine, &setup) else { return };
    let cases = db.pick(48, 12, 12);
    let db = RefCell::new(db);
    let inputs = (
        prop::collection::btree_map(-300..300i64, row(), 1..400),
        prop::collection::vec(step(), 0..10),
    );
    let mut runner =
        TestRunner::new(Config { cases, failure_persistence: None, ..Config::default() });
    let outcome = runner.run(&inputs, |(before, steps)| {
        let db = &mut *db.borrow_mut();
        db.run(&format!("DELETE FROM t; {}", insert(&before)));
        let snapshot = db.snapshot().unwrap();
        let mut after = before.clone();
        steps.iter().for_each(|step| apply(step, &mut after, db));

        let diff = snapshot.diff().unwrap();
        let found = diff.rows("t").iter().map(|row| {
            let columns =
                row.columns.iter().map(|it| (it.name.clone(), it.before.clone(), it.after.clone()));
            (row.edit, columns.collect())
        });
        let mut found: Vec<Finding> = found.collect();
        let has_key = id.contains("KEY");
        let mut expected = expected(&before, &after, has_key);
        if !has_key {
            found.sort();
            expected.sort();
        }
        prop_assert_eq!(found, expected);
        prop_assert_eq!(diff.schema, []);
        Ok(())
    });
    outcome.unwrap();
}
