//! A throwaway database on any engine.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, process};

use dry_test::audit::{Diff, Error, Snapshot};
use tempfile::TempDir;

use crate::support::skip;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Sqlite,
    SqliteWal,
    Postgres,
    /// MariaDB.
    Mysql,
    /// MySQL itself, with `partial_revokes` on.
    Mysql8,
}

pub const READER_PASSWORD: &str = "pass-0f-the-reader";

pub struct Database {
    pub engine: Engine,
    /// Of the database, and of the login that `reader` makes.
    pub name: String,
    /// The administrator's URL, without a database.
    server: String,
    folder: TempDir,
    connection: Connection,
    _turn: Option<File>,
}

/// An open session.
pub struct Connection(Box<dyn FnMut(&str)>);

impl Connection {
    pub fn run(&mut self, sql: &str) {
        (self.0)(sql);
    }
}

impl Database {
    /// `None`, with a notice, where the engine's server is absent.
    pub fn create(engine: Engine, setup: &str) -> Option<Self> {
        let server = server(engine)?;
        let (folder, connection) = (tempfile::tempdir().unwrap(), Connection(Box::new(|_| {})));
        let name = format!("audit_{}", process::id());
        let _turn = (!server.is_empty()).then(turn_at_the_servers);
        let mut database = Self { engine, name, server, folder, connection, _turn };
        database.administer(&format!("CREATE DATABASE {}", database.name));
        database.connection = database.connect();
        if engine == Engine::SqliteWal {
            database.run("PRAGMA journal_mode = WAL");
        }
        database.run(setup);
        Some(database)
    }

    pub fn run(&mut self, sql: &str) {
        self.connection.run(sql);
    }

    /// Ends the session that `run` uses.
    pub fn close(&mut self) {
        self.connection = Connection(Box::new(|_| panic!("the session was closed")));
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("a ?#%.db")
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.server, self.name)
    }

    /// The URL of a new login. `READER` in `grants` stands for it.
    pub fn reader(&mut self, grants: &str) -> String {
        let (name, password) = (self.name.clone(), READER_PASSWORD);
        let by = if self.engine == Engine::Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
        self.run(&format!(
            "CREATE USER {name} {by} '{password}'; {}",
            grants.replace("READER", &name)
        ));
        let (scheme, _) = self.server.split_once(':').unwrap();
        format!("{scheme}://{name}:{password}@{}/{name}", self.address())
    }

    /// With the privileges that the book asks for.
    pub fn read_only_login(&mut self) -> String {
        self.reader(self.pick(
            "",
            "GRANT pg_read_all_data TO READER",
            "GRANT SELECT, SHOW VIEW, TRIGGER ON READER.* TO READER",
        ))
    }

    pub fn address(&self) -> &str {
        self.server.rsplit_once('@').unwrap().1
    }

    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        self.snapshot_at(&self.url())
    }

    pub fn snapshot_at(&self, url: &str) -> Result<Snapshot, Error> {
        snapshot(self.engine, &self.path(), url)
    }

    /// What the audit makes of `sql`.
    pub fn diff_of(&mut self, sql: &str) -> Diff {
        let snapshot = self.snapshot().unwrap();
        self.run(sql);
        snapshot.diff().unwrap()
    }

    /// The one of these that is in this engine's dialect.
    pub fn pick<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match self.engine {
            Engine::Sqlite | Engine::SqliteWal => sqlite,
            Engine::Postgres => postgres,
            Engine::Mysql | Engine::Mysql8 => mysql,
        }
    }

    pub fn connect(&self) -> Connection {
        self.connect_to(&self.name)
    }

    fn connect_to(&self, name: &str) -> Connection {
        let url = format!("{}/{name}", self.server);
        Connection(match self.engine {
            Engine::Sqlite | Engine::SqliteWal => {
                let connection = rusqlite::Connection::open(self.path()).unwrap();
                connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
                Box::new(move |sql| connection.execute_batch(sql).unwrap())
            }
            Engine::Postgres => {
                let mut client = postgres::Client::connect(&url, postgres::NoTls).unwrap();
                Box::new(move |sql| client.batch_execute(sql).unwrap())
            }
            Engine::Mysql | Engine::Mysql8 => {
                use mysql::prelude::Queryable;
                let mut connection =
                    mysql::Conn::new(&*format!("{url}?prefer_socket=false")).unwrap();
                connection.query_drop("SET sql_mode = 'ANSI,STRICT_ALL_TABLES' /*M! , max_recursive_iterations = 1e7 DIV 1 */").unwrap();
                Box::new(move |sql| {
                    // Dropping the results would swallow the errors of all but the first statement.
                    let mut results = connection.query_iter(format!("DO 0; {sql}")).unwrap();
                    while let Some(rows) = results.iter() {
                        rows.for_each(|row| drop(row.unwrap()));
                    }
                })
            }
        })
    }

    fn administer(&self, statements: &str) {
        if let Some(database) = self.pick(None, Some("postgres"), Some("mysql")) {
            let mut connection = self.connect_to(database);
            statements.split(';').for_each(|statement| connection.run(statement));
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.close();
        let (name, force) = (&self.name, self.pick("", "WITH (FORCE)", ""));
        self.administer(&format!(
            "DROP DATABASE IF EXISTS {name} {force}; DROP USER IF EXISTS {name}"
        ));
    }
}

pub fn snapshot(engine: Engine, path: &Path, url: &str) -> Result<Snapshot, Error> {
    match engine {
        Engine::Sqlite | Engine::SqliteWal => Snapshot::sqlite(path),
        Engine::Postgres => Snapshot::postgres(url),
        Engine::Mysql | Engine::Mysql8 => Snapshot::mysql(url),
    }
}

/// SQL for a table of the whole numbers from 1 to `last`, in the column `n`.
pub fn numbers(last: u32) -> String {
    format!(
        "(WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {last}) SELECT n FROM s) numbers"
    )
}

fn server(engine: Engine) -> Option<String> {
    let variable = match engine {
        Engine::Sqlite | Engine::SqliteWal => return Some(String::new()),
        Engine::Postgres => "DRY_TEST_POSTGRES",
        Engine::Mysql => "DRY_TEST_MYSQL",
        Engine::Mysql8 => "DRY_TEST_MYSQL_8",
    };
    env::var(variable).map_err(|_| skip(&format!("{variable}, from .ci/databases"))).ok()
}

/// `#[serial]` does nothing under nextest, and `#[file_serial]` locks a file in the temp folder,
/// which the next user of the machine may not open.
fn turn_at_the_servers() -> File {
    let file = File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/servers.lock")).unwrap();
    file.lock().unwrap();
    file
}
