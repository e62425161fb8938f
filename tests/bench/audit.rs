//! The audit beside its peers: two snapshots and their diff. PostgreSQL's rows need the server that
//! `.ci/databases start` provides.

use std::cell::{Cell, LazyCell};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use dry_test::audit::Snapshot;

use self::Edit::{Rewritten, ThreeChanged, Unchanged};
use self::Engine::{Postgres, Sqlite, SqliteWal};
use crate::project::{COMMAND, write};
use crate::support::subject;
use crate::table::{Row, Table};

pub const SERVER: &str = "DRY_TEST_POSTGRES";
const MILLION: u64 = 1_000_000;
const MOST_MEGABYTES: u64 = 64;

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Sqlite,
    SqliteWal,
    Postgres,
}

#[derive(Clone, Copy, PartialEq)]
enum Edit {
    Unchanged,
    ThreeChanged,
    /// Moves every row and changes none.
    Rewritten,
}

/// How the audit is run.
#[derive(Clone, Copy)]
enum Way {
    /// `Snapshot`, unoptimised as in any test.
    Library,
    /// A whole test binary with one `audit = ".."`, unoptimised too.
    Attribute,
    /// `dry-test audit`, in release.
    Command,
}

pub fn measure(table: &Table) {
    let library = [(Way::Library, ThreeChanged), (Way::Library, Unchanged)];
    let command = [(Way::Command, ThreeChanged), (Way::Command, Unchanged)];
    let attribute = [(Way::Attribute, ThreeChanged), (Way::Attribute, Unchanged)];
    beside_peer(
        table,
        Sqlite,
        1,
        &[&library[..], &attribute, &command, &[(Way::Library, Rewritten)]].concat(),
    );
    beside_peer(table, SqliteWal, 1, &library);
    beside_peer(table, Sqlite, 500, &library[..1]);
    at_scale(table, Sqlite);
    if env::var_os(SERVER).is_none() {
        return eprintln!("SKIPPED the audit of PostgreSQL: it needs {SERVER}, from .ci/databases");
    }
    beside_peer(table, Postgres, 1, &[library, command].concat());
    beside_peer(table, Postgres, 500, &library[..1]);
    at_scale(table, Postgres);
}

/// A million rows, spread over `tables`.
fn beside_peer(table: &Table, engine: Engine, tables: u64, rows: &[(Way, Edit)]) {
    let database = LazyCell::new(|| Database::fill(engine, tables, MILLION / tables));
    for &(way, edit) in rows {
        let (edited, goal) = match edit {
            Unchanged if engine != Postgres => ("unchanged", Some(0.25)),
            Unchanged => ("unchanged", Some(0.5)),
            ThreeChanged => ("3 changed", Some(0.5)),
            Rewritten => ("every row moved", None),
        };
        let by = ["library", "attribute", "command"][way as usize];
        let spread = if tables > 1 { format!(" in {tables} tables") } else { String::new() };
        let row = Row {
            work: &format!("Audit of 1M {} rows{spread}, {edited}, by the {by}", engine.name()),
            peer: if engine == Postgres {
                "two pg_dumps and diff"
            } else {
                "`.backup` and sqldiff"
            },
            goal: goal.filter(|_| tables == 1),
        };
        table.compare(row, || database.audit(way, edit), || database.peer(edit));
    }
}

fn at_scale(table: &Table, engine: Engine) {
    let work = format!("Audit of 10M {} rows, 3 changed", engine.name());
    if !table.wants(&work) {
        return;
    }
    let [large, small] = [10 * MILLION, MILLION].map(|rows| Database::fill(engine, 1, rows));
    let audit = |database: &Database| database.audit(Way::Library, ThreeChanged);
    // Resets this process's high-water mark.
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let row = Row { work: &work, peer: "ten audits of 1M", goal: None };
    table.compare(row, || audit(&large), || (0..10).map(|_| audit(&small)).sum());
    let peak = peak_megabytes();
    let row = Row { work: &format!("{work}: peak memory"), peer: "the limit", goal: Some(1.0) };
    let shown = [peak, MOST_MEGABYTES].map(|size| format!("{size} MB"));
    table.print(&row, shown, peak as f64 / MOST_MEGABYTES as f64);
}

impl Engine {
    fn name(self) -> &'static str {
        ["SQLite", "SQLite (WAL)", "PostgreSQL"][self as usize]
    }
}

/// In a made-up package that audits it.
struct Database {
    engine: Engine,
    rows_per_table: u64,
    package: tempfile::TempDir,
    /// A path or a URL.
    address: String,
    has_large_pages: Cell<bool>,
}

impl Database {
    fn fill(engine: Engine, tables: u64, rows_per_table: u64) -> Self {
        let package = tempfile::tempdir().unwrap();
        let (source, address, created, alias) = if engine == Postgres {
            let name = format!("bench_{}", fastrand::u32(..));
            psql(&format!("{}/postgres", server()), &format!("CREATE DATABASE {name}"));
            (
                "postgres = 'env:AUDIT_URL'",
                format!("{}/{name}", server()),
                "to_timestamp(1700000000 + value)",
                "value",
            )
        } else {
            let path = package.path().join("data/colony.db");
            write(&path, "");
            (
                "sqlite = 'data/colony.db'",
                path.display().to_string(),
                "datetime(1700000000 + value, 'unixepoch')",
                "",
            )
        };
        let grant = "[[grant]]\ntests = '*update*'\nreason = 'it makes the edit'\nwrite = ['data']";
        write(
            &package.path().join("dry-test.toml"),
            &format!("{grant}\n[[audit]]\nname = 'colony'\n{source}"),
        );
        let database =
            Self { engine, rows_per_table, package, address, has_large_pages: Cell::new(false) };
        for table in 0..tables {
            database.run(&format!(
                "CREATE TABLE t{table} (id INTEGER PRIMARY KEY, name TEXT, email TEXT,
                    balance DOUBLE PRECISION, created TIMESTAMPTZ, note TEXT);
                INSERT INTO t{table} SELECT value, 'Customer ' || value,
                    'c' || value || '@example.test', value / 8.0, {created}, NULL
                FROM generate_series(1, {rows_per_table}) {alias}"
            ));
        }
        match engine {
            Sqlite => {}
            SqliteWal => database.run("PRAGMA journal_mode = WAL"),
            Postgres => database.run("VACUUM ANALYZE"),
        }
        database
    }

    /// The words of a command that runs `sql`.
    fn client<'a>(&'a self, sql: &'a str) -> Vec<&'a str> {
        match self.engine {
            Postgres => vec!["psql", "-X", &self.address, "-c", sql],
            _ => vec!["sqlite3", &self.address, sql],
        }
    }

    fn run(&self, sql: &str) {
        let words = self.client(sql);
        run(Command::new(words[0]).args(&words[1..]), &[0]);
    }

    fn sql_for(&self, edit: Edit) -> String {
        let rows = self.rows_per_table;
        match edit {
            Unchanged => "SELECT 1".to_owned(),
            ThreeChanged => {
                format!("UPDATE t0 SET balance = balance + 1 WHERE id IN (7, {}, {rows})", rows / 2)
            }
            Rewritten => {
                let was_large = self.has_large_pages.replace(!self.has_large_pages.get());
                format!("PRAGMA page_size = {}; VACUUM", if was_large { 4096 } else { 8192 })
            }
        }
    }

    /// Times `before` and `after`, and not the edit between them.
    fn around<T>(&self, edit: Edit, before: impl FnOnce() -> T, after: impl FnOnce(T)) -> Duration {
        let start = Instant::now();
        let kept = before();
        let first = start.elapsed();
        self.run(&self.sql_for(edit));
        let start = Instant::now();
        after(kept);
        first + start.elapsed()
    }

    /// A whole process is timed with its edit.
    fn audit(&self, way: Way, edit: Edit) -> Duration {
        let is_changed = edit == ThreeChanged;
        let package = self.package.path();
        match way {
            Way::Library => {
                let snapshot = || match self.engine {
                    Postgres => Snapshot::postgres(&self.address).unwrap(),
                    _ => Snapshot::sqlite(&self.address).unwrap(),
                };
                self.around(edit, snapshot, |snapshot| {
                    assert_eq!(
                        snapshot.diff().unwrap().rows("t0").len(),
                        if is_changed { 3 } else { 0 }
                    );
                })
            }
            Way::Attribute => {
                let (test, status) = if is_changed {
                    ("audit::audited_update_of_three_rows", 101)
                } else {
                    ("audit::audited_and_empty", 0)
                };
                let mut command = Command::new(subject("cases"));
                command
                    .args(["--exact", test])
                    .env("CARGO_MANIFEST_DIR", package)
                    .env("RUST_BACKTRACE", "0");
                // As inside `dry-test audit`, so that the test's audit is the only one.
                run(command.env("DRY_TEST_AUDITED", package.join("dry-test.toml")), &[status])
            }
            Way::Command => {
                let mut command = Command::new(&*COMMAND);
                command.args(["audit", "--"]).args(self.client(&self.sql_for(edit)));
                run(
                    command.current_dir(package).env("AUDIT_URL", &self.address),
                    &[is_changed.into()],
                )
            }
        }
    }

    fn peer(&self, edit: Edit) -> Duration {
        let [before, after] = ["before", "after"].map(|name| self.package.path().join(name));
        let time = if self.engine == Postgres {
            let dump = |to: &Path| {
                run(Command::new("pg_dump").args(["--no-sync", &self.address, "-f"]).arg(to), &[0])
            };
            self.around(
                edit,
                || dump(&before),
                |_| {
                    dump(&after);
                    // Newer dumps hold a random key, so even equal ones may differ.
                    run(Command::new("diff").args([&before, &after]), &[0, 1]);
                },
            )
        } else {
            let backup = || self.run(&format!(".backup {}", before.display()));
            self.around(edit, backup, |()| {
                run(Command::new("sqldiff").arg(&before).arg(&self.address), &[0]);
            })
        };
        fs::remove_file(before).unwrap();
        time
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let (Postgres, Some((server, name))) = (self.engine, self.address.rsplit_once('/')) {
            psql(&format!("{server}/postgres"), &format!("DROP DATABASE {name}"));
        }
    }
}

fn server() -> String {
    env::var(SERVER).unwrap()
}

fn psql(url: &str, sql: &str) {
    run(Command::new("psql").args(["-X", url, "-c", sql]), &[0]);
}

fn run(command: &mut Command, statuses: &[i32]) -> Duration {
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).output().unwrap();
    let is_expected = output.status.code().is_some_and(|code| statuses.contains(&code));
    assert!(is_expected, "{:?}: {output:?}", command.get_program());
    start.elapsed()
}

fn peak_megabytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
