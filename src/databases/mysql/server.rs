//! The databases and logins that we make on a server. Their names need no quotes.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::{Duration, Instant};

use mysql::Conn;
use mysql::prelude::Queryable;

use super::script::run_all;
use crate::audit;
use crate::config::ServerUrl;
use crate::databases::error::{Error, Result};
use crate::protocols::mysql::sql::quoted;

/// Definitions and rows are read and written alike in every session. The clock stands still, since
/// a server keeps the time at which a routine was made.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_quote_show_create = 1, \
    sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 0, autocommit = 1, \
    lock_wait_timeout = 30, timestamp = 1700000000";
/// How long a statement may go on after its client has gone.
const GRACE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) fn connect(url: &ServerUrl) -> Result<Conn> {
    let mut connection = audit::mysql::connect(url)?;
    connection.query_drop(SETTINGS)?;
    Ok(connection)
}

/// A session that may make databases and logins.
pub(super) struct Admin {
    pub connection: Conn,
    url: ServerUrl,
}

impl Admin {
    pub fn connect(url: &ServerUrl) -> Result<Self> {
        Ok(Self { connection: connect(url)?, url: url.clone() })
    }

    pub fn run(&mut self, statement: &str) -> Result<()> {
        Ok(run_all(&mut self.connection, statement)?)
    }

    pub fn has_database(&mut self, name: &str) -> Result<bool> {
        let query =
            format!("SELECT 1 FROM information_schema.schemata WHERE schema_name = '{name}'");
        Ok(!self.connection.query::<u8, _>(query)?.is_empty())
    }

    /// Makes a database anew.
    pub fn empty(&mut self, name: &str) -> Result<()> {
        self.run(&format!("DROP DATABASE IF EXISTS {name}; CREATE DATABASE {name}"))
    }

    /// The login that has every privilege on the database of the same name, with a new password.
    pub fn login(&mut self, name: &str) -> Result<ServerUrl> {
        // Its start satisfies a server that wants every kind of character.
        let random = [0, 1].map(|part| RandomState::new().hash_one(part));
        let password = format!("Aa1-{:x}{:x}", random[0], random[1]);
        let host = self.connection.query_first("SELECT substring_index(user(), '@', -1)")?;
        let account = format!("{name}@'{}'", host.unwrap_or_else(|| "%".to_owned()));
        self.run(&format!(
            "CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{password}'; \
             ALTER USER {account} IDENTIFIED BY '{password}'; GRANT ALL ON {name}.* TO {account}"
        ))?;
        let (name, password) = (Some(name.to_owned()), Some(password));
        Ok(ServerUrl { user: name.clone(), database: name, password, ..self.url.clone() })
    }

    /// Removes the databases and logins that are named `start`, `_`, and a rest that `goes`.
    pub fn remove_all(&mut self, start: &str, goes: impl Fn(&str) -> bool) -> Result<()> {
        let is_ours = |name: &str| {
            let rest = name.strip_prefix(start).and_then(|rest| rest.strip_prefix('_'));
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            is_plain && rest.is_some_and(&goes)
        };
        let query = format!("SELECT user, quote(host) FROM mysql.user WHERE user LIKE '{start}%'");
        let mut accounts: Vec<(String, String)> = self.connection.query(query)?;
        accounts.retain(|(name, _)| is_ours(name));
        for (name, _) in &accounts {
            self.end_sessions(name)?;
        }
        let names: Vec<String> =
            self.connection.query(format!("SHOW DATABASES LIKE '{start}%'"))?;
        // A template's log, which says that the template is whole, goes before it.
        for name in names.iter().rev().filter(|name| is_ours(name)) {
            self.run(&format!("DROP DATABASE IF EXISTS {name}"))?;
        }
        accounts.iter().try_for_each(|(name, host)| self.run(&format!("DROP USER {name}@{host}")))
    }

    /// On a scratch server they would write by themselves.
    pub fn stop_events(&mut self, database: &str) -> Result<()> {
        let query = "SELECT event_name FROM information_schema.events WHERE event_schema = ?";
        let events: Vec<String> = self.connection.exec(query, (database,))?;
        events
            .iter()
            .try_for_each(|it| self.run(&format!("ALTER EVENT {database}.{} DISABLE", quoted(it))))
    }

    /// Waits until this login has no session left.
    pub fn end_sessions(&mut self, login: &str) -> Result<()> {
        let query = format!("SELECT id FROM information_schema.processlist WHERE user = '{login}'");
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let sessions: Vec<u64> = self.connection.query(&query)?;
            if sessions.is_empty() {
                return Ok(());
            }
            for id in sessions.iter().filter(|_| started.elapsed() > GRACE) {
                // It may have ended meanwhile.
                let _ = self.run(&format!("KILL {id}"));
            }
            thread::sleep(Duration::from_millis(1).max(started.elapsed() / 20));
        }
        Err(Error::engine("its server failed")("a session of the test does not end"))
    }
}
