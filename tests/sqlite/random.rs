//! Seeded transactions, and a model of what they commit.

use std::collections::{BTreeMap, BTreeSet};

use rstest::rstest;

use crate::{connect, guarded, shell, shop};

const TABLES: usize = 5;
const KEYS: u32 = 6;
/// The longest spills from the cache, and continues on overflow pages.
const LENGTHS: [u32; 3] = [1, 900, 30_000];

/// For each table, the length of each row's value.
type State = [BTreeMap<u32, u32>; TABLES];

/// Gives the SQL, what is committed in the end, and the tables that some commit has changed.
fn transactions(random: &mut fastrand::Rng, mut state: State) -> (String, State, BTreeSet<usize>) {
    let (mut sql, mut written) = ("PRAGMA cache_size = 1;".to_owned(), BTreeSet::new());
    for _ in 0..random.usize(1..6) {
        let (mut draft, mut tables) = (state.clone(), BTreeSet::new());
        sql += "BEGIN;";
        for _ in 0..random.usize(1..4) {
            let (table, key) = (random.usize(..TABLES), random.u32(..KEYS));
            let length = random.choice(LENGTHS).unwrap();
            // One edit of a table, and one that changes it, so that the model knows what is written.
            if !tables.insert(table) {
                continue;
            }
            sql += &match draft[table].insert(key, length) {
                None => format!("INSERT INTO t{table} VALUES ({key}, zeroblob({length}));"),
                Some(old) if old != length => {
                    format!("UPDATE t{table} SET v = zeroblob({length}) WHERE id = {key};")
                }
                Some(_) => {
                    draft[table].remove(&key);
                    format!("DELETE FROM t{table} WHERE id = {key};")
                }
            };
        }
        if random.bool() {
            (state, sql) = (draft, sql + "COMMIT;");
            written.extend(tables);
        } else {
            sql += "ROLLBACK;";
        }
    }
    (sql, state, written)
}

fn expected(before: &State, after: &State, written: BTreeSet<usize>) -> BTreeSet<String> {
    let lines = |table: usize| {
        let (old, new) = (&before[table], &after[table]);
        let edit = |key| match (old.get(&key), new.get(&key)) {
            (old, new) if old == new => None,
            (None, _) => Some(format!("t{table} added {key}")),
            (_, None) => Some(format!("t{table} removed {key}")),
            _ => Some(format!("t{table} changed {key}")),
        };
        (0..KEYS)
            .filter_map(edit)
            .chain((old == new).then(|| format!("t{table} undone")))
            .collect::<Vec<_>>()
    };
    written.into_iter().flat_map(lines).collect()
}

fn reported(report: &serde_json::Value) -> BTreeSet<String> {
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let lines = |effect: &serde_json::Value| match effect["first"].as_array() {
        Some(rows) => {
            let start = format!("{} {}", text(&effect["table"]), text(&effect["edit"]));
            rows.iter().map(|row| format!("{start} {}", row["key"]["id"])).collect()
        }
        None => vec![format!("{} {}", text(&effect["name"]), text(&effect["change"]))],
    };
    report["effects"].as_array().unwrap().iter().flat_map(lines).collect()
}

#[rstest]
fn exactly_the_committed_changes_are_reported(#[values("delete", "wal")] mode: &str) {
    let lab = shop(mode);
    let before = State::default().map(|_| (0..KEYS / 2).map(|key| (key, 900)).collect());
    for table in 0..TABLES {
        let made = format!(
            "CREATE TABLE t{table} (id INTEGER PRIMARY KEY, v);
             INSERT INTO t{table} VALUES (0, zeroblob(900)), (1, zeroblob(900)), (2, zeroblob(900))"
        );
        connect(&lab).execute_batch(&made).unwrap();
    }
    for seed in 0..40 {
        let (sql, after, written) =
            transactions(&mut fastrand::Rng::with_seed(seed), before.clone());
        guarded(&lab, &["run", "--json=report.json"], &shell(&sql));
        let report = serde_json::from_str(&lab.read("package/report.json")).unwrap();
        assert_eq!(reported(&report), expected(&before, &after, written), "{sql}");
    }
}
