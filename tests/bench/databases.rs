//! Throwaways, `query` and SQLite's private copies. The peers of PostgreSQL's rows need the server
//! that `.ci/databases` starts.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::project::{COMMAND, Suite, package, write};
use crate::suites::OURS;
use crate::support::ROOT;
use crate::support::postgres::Pool;
use crate::support::redis::free_port;
use crate::table::{Row, Table, time};

const SERVER: &str = "DRY_TEST_POSTGRES";
const READ: &str = "SELECT count(*) FROM table_7";
const WRITE: &str = "INSERT INTO table_7 (name) VALUES ('a')";

static SHOP: LazyLock<PathBuf> = LazyLock::new(|| {
    let dependencies = format!(
        "dry-test = {{ path = '{ROOT}', features = ['postgres'] }}
         sqlx = {{ version = '0.8', default-features = false, features = ['macros', 'migrate', 'postgres', 'runtime-tokio'] }}
         tokio = {{ version = '1', features = ['macros', 'rt'] }}"
    );
    let package = package("shop", &dependencies);
    let config = "[[database]]\nname = 'shop'\nengine = 'postgres'\nsetup = 'migrations'";
    write(&package.join("dry-test.toml"), config);
    for n in 1..=20 {
        let sql = format!(
            "CREATE TABLE table_{n} (id serial PRIMARY KEY, name text NOT NULL, at timestamptz);
             CREATE INDEX ON table_{n} (name);"
        );
        write(&package.join(format!("migrations/{n}_table.sql")), &sql);
    }
    package
});

pub fn measure(table: &Table) {
    select_on_sqlite(table);
    let Ok(server) = env::var(SERVER) else {
        return eprintln!("SKIPPED throwaways and `query`: they need {SERVER}, from .ci/databases");
    };
    let url = format!("{server}/postgres");
    throwaways(table, &url, "read", "read a throwaway PostgreSQL", READ, 0.25);
    throwaways(table, &url, "write", "each write a row to one", WRITE, 0.5);
    queries(table, &url);
}

fn throwaways(table: &Table, url: &str, name: &str, work: &str, sql: &str, goal: f64) {
    let their_body = format!("sqlx::query({sql:?}).execute(&pool).await.unwrap();");
    let our_body = format!(
        "let pool = sqlx::PgPool::connect(&std::env::var(\"URL\").unwrap()).await.unwrap(); {their_body}"
    );
    let names = [format!("ours_{name}"), format!("sqlx_{name}")];
    let ours = Suite {
        package: &SHOP,
        name: &names[0],
        count: 100,
        attribute: r#"dry_test::dry_test(database = "shop", allow_write = "shop:table_7",
                          env(URL = "{database:shop}"))] #[tokio::test"#,
        signature: "async fn NAME()",
        body: &our_body,
        ..OURS
    };
    let theirs = Suite {
        name: &names[1],
        attribute: "sqlx::test",
        signature: "async fn NAME(pool: sqlx::PgPool)",
        body: &their_body,
        ..ours
    };
    let (peer, goal) = ("`#[sqlx::test]`", Some(goal));
    table.compare(
        Row { work: &format!("100 tests that {work}"), peer, goal },
        || time(&mut ours.command()),
        || time(theirs.command().env("DATABASE_URL", url)),
    );
    table.compare(
        Row { work: &format!("100 tests that {work}, under nextest"), peer, goal },
        || ours.time_under_nextest(&[]),
        || theirs.time_under_nextest(&[("DATABASE_URL", url)]),
    );
}

fn queries(table: &Table, url: &str) {
    let work = "10,000 small queries through `query`, by the command";
    if !table.wants(work) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let config = "[[audit]]\nname = 'prod'\npostgres = 'env:PRODUCTION'\nwhen = 'asked'\n\
                  [[grant]]\nreason = 'a benchmark'\nquery = 'prod'";
    write(&folder.path().join("dry-test.toml"), config);
    write(&folder.path().join("query.sql"), "SELECT datname FROM pg_database WHERE oid = 1");
    let port = free_port();
    let _pool = Pool::start(url, port);
    let (login, address) = url.rsplit_once('@').unwrap();
    let pgbench = |mut command: Command, url: String| {
        command.args(["-n", "-t10000", "-fquery.sql", &format!("{url}?sslmode=disable")]);
        time(
            command
                .current_dir(&folder)
                .env("PRODUCTION", format!("{login}@{address}?sslmode=disable")),
        )
    };
    table.compare(
        Row { work, peer: "through PgBouncer", goal: Some(1.0) },
        || pgbench(guarded("pgbench"), format!("postgres://any@{address}")),
        || pgbench(Command::new("pgbench"), format!("{login}@127.0.0.1:{port}/postgres")),
    );
}

fn select_on_sqlite(table: &Table) {
    for (mode, title) in [("delete", ""), ("wal", " in WAL mode")] {
        let work = format!("A SELECT on a real 1 GB SQLite file{title}, by the command");
        if !table.wants(&work) {
            continue;
        }
        let folder = tempfile::tempdir().unwrap();
        let sqlite3 = |mut command: Command, sql: &str| {
            time(command.args(["real.db", sql]).current_dir(&folder))
        };
        let fill = format!(
            "PRAGMA synchronous = off; CREATE TABLE t (id INTEGER PRIMARY KEY, body);
             INSERT INTO t SELECT value, randomblob(1000) FROM generate_series(1, 1000000);
             PRAGMA journal_mode = {mode}"
        );
        sqlite3(Command::new("sqlite3"), &fill);
        let select = "SELECT length(body) FROM t WHERE id = 700000";
        table.compare(
            Row { work: &work, peer: "unguarded", goal: None },
            || sqlite3(guarded("sqlite3"), select),
            || sqlite3(Command::new("sqlite3"), select),
        );
    }
}

fn guarded(program: &str) -> Command {
    let mut command = Command::new(&*COMMAND);
    command.args(["run", "--", program]);
    command
}
