//! The audit beside its peers: two snapshots and their diff, interleaved, as medians.
//!
//! ```sh
//! eval "$(.ci/databases start)"
//! cargo bench --bench audit --features sqlite,postgres --profile dev   # as tests get it
//! cargo bench --bench audit --features sqlite,postgres                 # as the command has it
//! ```
//!
//! Words after `--` select the rows whose names hold them all.

use std::cell::Cell;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use dry_test::audit::Snapshot;

const ROUNDS: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Engine {
    Sqlite,
    SqliteWal,
    Postgres,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    Unchanged,
    ThreeChanged,
    /// Moves every row and changes none.
    Rewritten,
}

struct Work {
    engine: Engine,
    tables: u64,
    rows_per_table: u64,
    edits: &'static [Edit],
}

const WORK: [Work; 7] = {
    use Edit::{Rewritten, ThreeChanged, Unchanged};
    use Engine::{Postgres, Sqlite, SqliteWal};
    [
        Work {
            engine: Sqlite,
            tables: 1,
            rows_per_table: 1_000_000,
            edits: &[ThreeChanged, Unchanged, Rewritten],
        },
        Work {
            engine: SqliteWal,
            tables: 1,
            rows_per_table: 1_000_000,
            edits: &[ThreeChanged, Unchanged],
        },
        Work { engine: Sqlite, tables: 1, rows_per_table: 10_000_000, edits: &[ThreeChanged] },
        Work { engine: Sqlite, tables: 500, rows_per_table: 2_000, edits: &[ThreeChanged] },
        Work {
            engine: Postgres,
            tables: 1,
            rows_per_table: 1_000_000,
            edits: &[ThreeChanged, Unchanged],
        },
        Work { engine: Postgres, tables: 1, rows_per_table: 10_000_000, edits: &[ThreeChanged] },
        Work { engine: Postgres, tables: 500, rows_per_table: 2_000, edits: &[ThreeChanged] },
    ]
};

fn main() {
    let words: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    println!("| Work | Audit | Peer | Ratio | Peak memory |\n|---|---|---|---|---|");
    for work in &WORK {
        let name = |edit| {
            format!("{:?}, {} x {} rows, {edit:?}", work.engine, work.tables, work.rows_per_table)
        };
        let edits =
            work.edits.iter().filter(|edit| words.iter().all(|word| name(*edit).contains(word)));
        let mut database = None;
        for edit in edits {
            let database = database.get_or_insert_with(|| Database::fill(work));
            // Resets the high-water mark.
            fs::write("/proc/self/clear_refs", "5").unwrap();
            let rounds: Vec<_> =
                (0..ROUNDS).map(|_| (database.audit(*edit), database.peer(*edit))).collect();
            let (ours, peers) = rounds.into_iter().unzip();
            let (ours, peer) = (median(ours), median(peers));
            println!(
                "| {} | {ours:.3} s | {peer:.3} s | {:.2}x | {} MB |",
                name(edit),
                ours / peer,
                peak_megabytes()
            );
        }
    }
}

struct Database<'a> {
    work: &'a Work,
    folder: tempfile::TempDir,
    /// A path or a URL.
    address: String,
    large_pages: Cell<bool>,
}

impl<'a> Database<'a> {
    fn fill(work: &'a Work) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (address, created) = if work.engine == Engine::Postgres {
            psql(
                &format!("{}/postgres", server()),
                &format!("CREATE DATABASE bench_{}", process::id()),
            );
            (format!("{}/bench_{}", server(), process::id()), "to_timestamp(1700000000 + value)")
        } else {
            (
                folder.path().join("real.db").display().to_string(),
                "datetime(1700000000 + value, 'unixepoch')",
            )
        };
        let database = Self { work, folder, address, large_pages: Cell::new(false) };
        let alias = if work.engine == Engine::Postgres { "value" } else { "" };
        for table in 0..work.tables {
            database.run(&format!(
                "CREATE TABLE t{table} (id INTEGER PRIMARY KEY, name TEXT, email TEXT, balance DOUBLE PRECISION, \
                 created TIMESTAMPTZ, note TEXT);
                 INSERT INTO t{table} SELECT value, 'Customer ' || value, 'c' || value || '@example.test', \
                 value / 8.0, {created}, NULL FROM generate_series(1, {}) {alias}",
                work.rows_per_table
            ));
        }
        database.run(match work.engine {
            Engine::Sqlite => "SELECT 1",
            Engine::SqliteWal => "PRAGMA journal_mode = WAL",
            Engine::Postgres => "VACUUM ANALYZE",
        });
        database
    }

    fn run(&self, sql: &str) {
        match self.work.engine {
            Engine::Postgres => psql(&self.address, sql),
            _ => run(Command::new("sqlite3").args([&self.address, sql]), 0),
        }
    }

    fn edit(&self, edit: Edit) {
        let rows = self.work.rows_per_table;
        match edit {
            Edit::Unchanged => {}
            Edit::ThreeChanged => self.run(&format!(
                "UPDATE t0 SET balance = balance + 1 WHERE id IN (7, {}, {rows})",
                rows / 2
            )),
            Edit::Rewritten => {
                self.large_pages.set(!self.large_pages.get());
                self.run(&format!(
                    "PRAGMA page_size = {}; VACUUM",
                    4096 << u8::from(self.large_pages.get())
                ));
            }
        }
    }

    /// Times `before` and `after`, and not the edit between them.
    fn around<T>(&self, edit: Edit, before: impl FnOnce() -> T, after: impl FnOnce(T)) -> Duration {
        let start = Instant::now();
        let kept = before();
        let first = start.elapsed();
        self.edit(edit);
        let start = Instant::now();
        after(kept);
        first + start.elapsed()
    }

    fn audit(&self, edit: Edit) -> Duration {
        let snapshot = || match self.work.engine {
            Engine::Postgres => Snapshot::postgres(&self.address).unwrap(),
            _ => Snapshot::sqlite(&self.address).unwrap(),
        };
        self.around(edit, snapshot, |snapshot| {
            let expected = if edit == Edit::ThreeChanged { 3 } else { 0 };
            assert_eq!(snapshot.diff().unwrap().rows("t0").len(), expected);
        })
    }

    /// `.backup` and sqldiff, or two pg_dumps and diff.
    fn peer(&self, edit: Edit) -> Duration {
        let (before, after) = (self.folder.path().join("before"), self.folder.path().join("after"));
        let dump = |to: &Path| {
            run(Command::new("pg_dump").args(["--no-sync", &self.address, "-f"]).arg(to), 0)
        };
        let time = if self.work.engine == Engine::Postgres {
            self.around(
                edit,
                || dump(&before),
                |()| {
                    dump(&after);
                    // Newer dumps hold a random key, so even equal ones may differ.
                    run(Command::new("diff").args([&before, &after]), 1);
                },
            )
        } else {
            let backup = || self.run(&format!(".backup {}", before.display()));
            self.around(edit, backup, |()| {
                run(Command::new("sqldiff").arg(&before).arg(&self.address), 0)
            })
        };
        fs::remove_file(before).unwrap();
        time
    }
}

impl Drop for Database<'_> {
    fn drop(&mut self) {
        if self.work.engine == Engine::Postgres {
            psql(
                &format!("{}/postgres", server()),
                &format!("DROP DATABASE bench_{}", process::id()),
            );
        }
    }
}

fn server() -> String {
    env::var("DRY_TEST_POSTGRES").expect("DRY_TEST_POSTGRES, from .ci/databases start")
}

fn psql(url: &str, sql: &str) {
    run(Command::new("psql").args(["-X", url, "-c", sql]), 0);
}

fn run(command: &mut Command, highest_status: i32) {
    let status = command.stdout(Stdio::null()).status().unwrap();
    assert!(
        status.code().is_some_and(|code| code <= highest_status),
        "{:?}: {status}",
        command.get_program()
    );
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

fn peak_megabytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
