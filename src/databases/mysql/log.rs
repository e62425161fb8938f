//! The log of a copy's committed writes.
//!
//! Triggers add a row to it for each row that is written, in the writer's own transaction. So it
//! holds what was committed, whoever wrote it and whatever came after. The binary log would tell the
//! same, but most scratch servers have none.

use std::collections::{BTreeMap, HashMap};

use mysql::Conn;
use mysql::prelude::Queryable;

use super::code_of;
use crate::databases::error::Result;
use crate::model::audit::Edit;
use crate::model::{Journal, Subject, Writer};
use crate::protocols::mysql::STATEMENT_VARIABLE;
use crate::protocols::mysql::sql::{literal, quoted};

const TRIGGER_START: &str = "dry_test_log_";
const EVENTS: [(&str, Edit); 3] =
    [("INSERT", Edit::Added), ("UPDATE", Edit::Changed), ("DELETE", Edit::Removed)];
const WRITES: &str = "writes";
/// For the tables whose writes no rollback undoes, if there are any.
const LASTING_WRITES: &str = "lasting_writes";
/// Without a key, so that no session ever waits for another here.
const COLUMNS: &str =
    "(session BIGINT UNSIGNED, statement BIGINT UNSIGNED, name VARBINARY(256), event TINYINT)";
const TABLES: &str = "SELECT table_name, engine IN (SELECT engine FROM information_schema.engines \
    WHERE transactions = 'YES') FROM information_schema.tables \
    WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')";
const TRIGGERS: &str = "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = ?";
const TABLE_IS_IN_USE: u16 = 1205;
const NO_SUCH_TABLE: u16 = 1146;

/// A session, a statement, a table and a place in [`EVENTS`].
type Entry = (u64, u64, String, usize);

pub(super) fn database_of(copy: &str) -> String {
    format!("{copy}_log")
}

pub(super) fn is_own_trigger(name: &str) -> bool {
    name.starts_with(TRIGGER_START)
}

pub(super) struct Log {
    copy: String,
    database: String,
    /// How many rows of each entry have been read. Deleting them would wait for open transactions.
    seen: HashMap<Entry, u64>,
}

impl Log {
    pub fn of(copy: &str) -> Self {
        Self { copy: copy.to_owned(), database: database_of(copy), seen: HashMap::new() }
    }

    /// Until [`Self::keep_fresh`], the copy counts as half made.
    pub fn remove(&self, admin: &mut Conn) -> Result<()> {
        Ok(admin.query_drop(format!("DROP DATABASE IF EXISTS {}", self.database))?)
    }

    /// Makes it, empty, and has every table write to it.
    pub fn start(&self, admin: &mut Conn) -> Result<()> {
        admin.query_drop(format!("CREATE DATABASE {}", self.database))?;
        admin.query_drop(format!(
            "CREATE TABLE {}.{WRITES} {COLUMNS} ENGINE = InnoDB",
            self.database
        ))?;
        self.watch(admin)
    }

    /// Keeps the fingerprints of the fresh copy, for other processes too.
    pub fn keep_fresh(
        &self,
        admin: &mut Conn,
        fingerprints: &BTreeMap<String, String>,
    ) -> Result<()> {
        let text = literal(&serde_json::to_vec(fingerprints).unwrap_or_default());
        Ok(admin.query_drop(format!(
            "CREATE TABLE {}.fresh SELECT {text} AS fingerprints",
            self.database
        ))?)
    }

    /// `None` if there is no whole copy.
    pub fn fresh(&self, admin: &mut Conn) -> Option<BTreeMap<String, String>> {
        let text: Vec<u8> =
            admin.query_first(format!("SELECT * FROM {}.fresh", self.database)).ok()??;
        serde_json::from_slice(&text).ok()
    }

    /// Gives each table its triggers, and takes those away that name a table as it was called before.
    pub fn watch(&self, admin: &mut Conn) -> Result<()> {
        let Self { copy, database, .. } = self;
        let mut stale: HashMap<String, String> =
            admin.exec(TRIGGERS, (copy,))?.into_iter().collect();
        stale.retain(|name, _| is_own_trigger(name));
        let (mut missing, mut has_lasting_log) = (Vec::new(), false);
        for (table, can_roll_back) in admin.exec::<(String, Option<bool>), _, _>(TABLES, (copy,))? {
            let log = if can_roll_back == Some(true) { WRITES } else { LASTING_WRITES };
            if log == LASTING_WRITES && !std::mem::replace(&mut has_lasting_log, true) {
                missing.push(format!(
                    "CREATE TABLE IF NOT EXISTS {database}.{log} {COLUMNS} ENGINE = MyISAM"
                ));
            }
            let digest = blake3::hash(format!("{log} {table}").as_bytes()).to_hex();
            let name = literal(table.as_bytes());
            for (number, (event, _)) in EVENTS.iter().enumerate() {
                let trigger = format!("{TRIGGER_START}{:.16}_{number}", digest.as_str());
                if stale.get(&trigger) == Some(&table) {
                    stale.remove(&trigger);
                    continue;
                }
                missing.push(format!(
                    "CREATE TRIGGER {copy}.{trigger} AFTER {event} ON {copy}.{} FOR EACH ROW \
                     INSERT INTO {database}.{log} VALUES (connection_id(), {STATEMENT_VARIABLE}, {name}, {number})",
                    quoted(&table)
                ));
            }
        }
        let dropped =
            stale.keys().map(|trigger| format!("DROP TRIGGER {copy}.{}", quoted(trigger)));
        admin.query_drop("SET lock_wait_timeout = 1")?;
        for statement in dropped.chain(missing) {
            match admin.query_drop(statement) {
                // The diff still shows what becomes of that table, and the next call tries again.
                Err(error) if code_of(&error) == Some(TABLE_IS_IN_USE) => break,
                done => done?,
            }
        }
        Ok(admin.query_drop("SET lock_wait_timeout = 30")?)
    }

    /// Each entry, with its number of rows.
    fn entries(&self, admin: &mut Conn) -> Result<BTreeMap<Entry, u64>> {
        let mut entries = BTreeMap::new();
        for log in [WRITES, LASTING_WRITES] {
            let query = format!(
                "SELECT session, ifnull(statement, 0), name, event, count(*) FROM {}.{log} GROUP BY 1, 2, 3, 4",
                self.database
            );
            let rows: Vec<(_, _, _, _, u64)> = match admin.query(query) {
                Err(error) if log == LASTING_WRITES && code_of(&error) == Some(NO_SUCH_TABLE) => {
                    continue;
                }
                rows => rows?,
            };
            for (session, statement, table, event, count) in rows {
                *entries.entry((session, statement, table, event)).or_default() += count;
            }
        }
        Ok(entries)
    }

    pub fn written_tables(&self, admin: &mut Conn) -> Result<Vec<String>> {
        Ok(self.entries(admin)?.into_keys().map(|(_, _, table, _)| table).collect())
    }

    /// Puts what is new into the journal.
    pub fn read(&mut self, admin: &mut Conn, journal: &Journal) -> Result<()> {
        let mut entries: Vec<_> = self.entries(admin)?.into_iter().collect();
        entries.sort_by_key(|((_, statement, ..), _)| *statement);
        for (entry, count) in entries {
            if self.seen.insert(entry.clone(), count) != Some(count) {
                let (session, statement, table, event) = entry;
                let (text, writer) = match journal.announced.get(statement) {
                    Some((it, order)) => (it.text.clone(), Writer { by: it.by.clone(), order }),
                    None => (String::new(), journal.writer_of(session)),
                };
                journal.note(
                    Subject::Table(table, EVENTS.get(event).map(|it| it.1)),
                    &text,
                    writer,
                );
            }
        }
        Ok(())
    }
}
