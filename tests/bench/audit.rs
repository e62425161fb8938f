//! The audit of a million rows beside its peers: two snapshots and their diff. The rows of PostgreSQL
//! and MySQL need the servers that `.ci/databases start` provides.

use std::cell::Cell;
use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use dry_test::audit::Snapshot;

use self::Edit::{Rewritten, ThreeChanged};
use self::Engine::{Mysql, Postgres, Redis, Sqlite};
use crate::project::{COMMAND, write};
use crate::support::redis;
use crate::table::{Row, Table};

const ROWS: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Sqlite,
    Postgres,
    Mysql,
    Redis,
}

#[derive(Clone, Copy, PartialEq)]
enum Edit {
    ThreeChanged,
    /// Moves every row and changes none.
    Rewritten,
}

/// How the audit is run.
#[derive(Clone, Copy)]
enum Way {
    /// `Snapshot`, unoptimised as in any test.
    Library,
    /// `dry-test audit`, in release.
    Command,
}

pub fn measure(table: &Table) {
    for (what, engine, tables, edit, way, goal) in [
        ("SQLite rows, 3 changed", Sqlite, 1, ThreeChanged, Way::Library, 0.5),
        ("SQLite rows after a VACUUM", Sqlite, 1, Rewritten, Way::Library, 1.0),
        (
            "PostgreSQL rows in 500 tables, 3 changed",
            Postgres,
            500,
            ThreeChanged,
            Way::Library,
            0.5,
        ),
        ("MySQL rows, 3 changed", Mysql, 1, ThreeChanged, Way::Command, 0.5),
        ("Redis keys, 3 changed", Redis, 1, ThreeChanged, Way::Command, 0.5),
    ] {
        let work = &format!("Audit of 1M {what}, by the {}", ["library", "command"][way as usize]);
        if !table.wants(work) {
            continue;
        }
        let Some(database) = Database::fill(engine, tables) else {
            eprintln!("SKIPPED {work}: it needs its server; see .ci/databases");
            continue;
        };
        let peer = match engine {
            Sqlite => "`.backup` and sqldiff",
            Postgres => "two pg_dumps and diff",
            Mysql => "two mariadb-dumps and diff",
            Redis => "two `redis-cli --rdb` and diff",
        };
        let row = Row { work, peer, goal: Some(goal) };
        table.compare(row, || database.audit(way, edit), || database.peer(edit));
    }
}

/// In a made-up package that audits it.
struct Database {
    engine: Engine,
    rows_per_table: u64,
    package: tempfile::TempDir,
    /// A path or a URL.
    address: String,
    edits: Cell<u32>,
    _redis: Option<redis::Redis>,
}

impl Database {
    fn fill(engine: Engine, tables: u64) -> Option<Self> {
        let (package, rows) = (tempfile::tempdir().unwrap(), ROWS / tables);
        let (mut redis, name) = (None, format!("bench_{}", fastrand::u32(..)));
        let on = |server| Some(format!("{}/{name}", env::var(server).ok()?));
        let (key, address) = match engine {
            Sqlite => ("sqlite", package.path().join("shop.db").display().to_string()),
            Postgres => ("postgres", on("DRY_TEST_POSTGRES")?),
            Mysql => ("mysql", on("DRY_TEST_MYSQL")?),
            Redis => {
                let options = ["--repl-diskless-sync-delay", "0"];
                let server = redis.insert(redis::Redis::start_with(redis::free_port(), &options)?);
                ("redis", server.url().replace("//:", "//default:"))
            }
        };
        let config = format!("[[audit]]\nname = 'shop'\n{key} = 'env:AUDIT_URL'");
        write(&package.path().join("dry-test.toml"), &config);
        let database = Self {
            engine,
            rows_per_table: rows,
            package,
            address,
            edits: Cell::new(0),
            _redis: redis,
        };
        let (time, created, series) = match engine {
            Sqlite => (
                "TEXT",
                "datetime(1700000000 + value, 'unixepoch')",
                format!("generate_series(1, {rows})"),
            ),
            Postgres => (
                "TIMESTAMPTZ",
                "to_timestamp(1700000000 + value)",
                format!("generate_series(1, {rows}) value"),
            ),
            Mysql => (
                "DATETIME",
                "from_unixtime(1700000000 + value)",
                format!("(SELECT seq AS value FROM seq_1_to_{rows}) s"),
            ),
            Redis => {
                database.run(&format!("DEBUG POPULATE {rows} t0 60"));
                return Some(database);
            }
        };
        database.administer("CREATE");
        // Without it, `||` means `OR`.
        let mode = if engine == Mysql { "SET sql_mode = 'PIPES_AS_CONCAT';" } else { "" };
        for table in 0..tables {
            database.run(&format!(
                "{mode} CREATE TABLE t{table} (id INTEGER PRIMARY KEY, name TEXT, email TEXT,
                    balance DOUBLE PRECISION, created {time}, note TEXT);
                INSERT INTO t{table} SELECT value, 'Customer ' || value,
                    'c' || value || '@example.test', value / 8.0, {created}, NULL FROM {series}"
            ));
        }
        if engine == Postgres {
            database.run("VACUUM ANALYZE");
        }
        Some(database)
    }

    /// Makes or drops it, if it is one of a shared server's.
    fn administer(&self, verb: &str) {
        let (server, name) = self.address.rsplit_once('/').unwrap();
        let own = match self.engine {
            Postgres => format!("{server}/postgres"),
            Mysql => format!("{server}/mysql"),
            Sqlite | Redis => return,
        };
        run(&mut command(&self.client(&own, &format!("{verb} DATABASE {name}"))), 0);
    }

    /// The words of a command that runs `statement`.
    fn client(&self, address: &str, statement: &str) -> Vec<String> {
        match self.engine {
            Sqlite => words(&["sqlite3", address, statement]),
            Postgres => words(&["psql", "-X", address, "-c", statement]),
            Mysql => [mariadb("mariadb", address), words(&["-e", statement])].concat(),
            Redis => words(
                &[&["redis-cli", "-u", address], &*Vec::from_iter(statement.split(' '))].concat(),
            ),
        }
    }

    fn run(&self, statement: &str) {
        run(&mut command(&self.client(&self.address, statement)), 0);
    }

    fn statement_for(&self, edit: Edit) -> String {
        let (last, count) = (self.rows_per_table - 1, self.edits.replace(self.edits.get() + 1));
        match (edit, self.engine, last / 2) {
            (ThreeChanged, Redis, middle) => {
                format!("MSET t0:7 {count} t0:{middle} {count} t0:{last} {count}")
            }
            (ThreeChanged, _, middle) => {
                format!("UPDATE t0 SET balance = balance + 1 WHERE id IN (7, {middle}, {last})")
            }
            (Rewritten, ..) => format!("PRAGMA page_size = {}; VACUUM", 8192 >> (count % 2)),
        }
    }

    /// Times `before` and `after`, and not the edit between them.
    fn around<T>(&self, edit: Edit, before: impl FnOnce() -> T, after: impl FnOnce(T)) -> Duration {
        let start = Instant::now();
        let kept = before();
        let first = start.elapsed();
        self.run(&self.statement_for(edit));
        let start = Instant::now();
        after(kept);
        first + start.elapsed()
    }

    /// The command is timed with its edit.
    fn audit(&self, way: Way, edit: Edit) -> Duration {
        let is_changed = edit == ThreeChanged;
        if let Way::Command = way {
            let mut audit = Command::new(&*COMMAND);
            audit.args(["audit", "--"]).args(self.client(&self.address, &self.statement_for(edit)));
            audit.current_dir(&self.package).env("AUDIT_URL", &self.address);
            return run(&mut audit, is_changed.into());
        }
        let snapshot = || match self.engine {
            Sqlite => Snapshot::sqlite(&self.address),
            Postgres => Snapshot::postgres(&self.address),
            Mysql => Snapshot::mysql(&self.address),
            Redis => Snapshot::redis(&self.address),
        };
        self.around(edit, snapshot, |snapshot| {
            let diff = snapshot.unwrap().diff().unwrap();
            assert_eq!(diff.rows("t0").len(), if is_changed { 3 } else { 0 });
        })
    }

    fn peer(&self, edit: Edit) -> Duration {
        let [before, after] = ["before", "after"].map(|name| self.package.path().join(name));
        let compare = || match self.engine {
            Sqlite => run(Command::new("sqldiff").arg(&before).arg(&self.address), 0),
            _ => {
                self.dump(&after);
                run(Command::new("diff").arg("--text").args([&before, &after]), 1)
            }
        };
        let time = self.around(edit, || self.dump(&before), |()| _ = compare());
        let _ = [before, after].map(fs::remove_file);
        time
    }

    fn dump(&self, to: &Path) {
        let dump = match self.engine {
            Sqlite => return self.run(&format!(".backup {}", to.display())),
            Postgres => words(&["pg_dump", &self.address]),
            Mysql => {
                [mariadb("mariadb-dump", &self.address), words(&["--single-transaction"])].concat()
            }
            Redis => words(&["redis-cli", "-u", &self.address, "--rdb", "-"]),
        };
        let output = command(&dump).stdout(File::create(to).unwrap()).output().unwrap();
        assert!(output.status.success(), "{}: {output:?}", dump[0]);
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.administer("DROP");
    }
}

/// Its programs take no URL.
fn mariadb(program: &str, url: &str) -> Vec<String> {
    let parts: Vec<_> = url.trim_start_matches("mysql://").split([':', '@', '/']).collect();
    let options = ["user", "password", "host", "port"].iter().zip(&parts);
    let options = options.map(|(name, value)| format!("--{name}={value}"));
    [words(&[program, "--no-defaults"]), options.collect(), words(&parts[4..])].concat()
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn run(command: &mut Command, status: i32) -> Duration {
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{:?}: {output:?}", command.get_program());
    start.elapsed()
}
