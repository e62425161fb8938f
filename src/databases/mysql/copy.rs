//! One test's copy.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use mysql::prelude::Queryable;

use super::log::Log;
use super::schema::Schema;
use super::server::{self, Admin};
use super::{Mysql, message_of, template_of};
use crate::audit::Snapshot;
use crate::config::ServerUrl;
use crate::databases::engine::{Access, Throwaway};
use crate::databases::error::Result;
use crate::databases::slots::Slot;
use crate::lock;
use crate::model::Journal;
use crate::protocols::ServerCopy;
use crate::protocols::mysql::sql::quoted;

pub(super) struct TestCopy {
    slot: Slot,
    /// The admin's login, in this copy.
    admin_url: ServerUrl,
    login: ServerUrl,
    journal: Arc<Journal>,
    store: PathBuf,
    keeper: Arc<Mutex<Keeper>>,
    has_clients: AtomicBool,
}

/// Looks after a copy from outside.
struct Keeper {
    name: String,
    admin: Admin,
    log: Log,
}

impl TestCopy {
    pub fn claim(template: &Mysql, journal: Arc<Journal>) -> Result<Self> {
        let slot = Slot::claim(&template.slots)?;
        let name = format!("{}_{}", template.stem, slot.number);
        let admin_url = ServerUrl { database: Some(name.clone()), ..template.admin.clone() };
        let mut keeper =
            Keeper { admin: Admin::connect(&template.admin)?, log: Log::of(&name), name };
        let login = keeper.admin.login(&keeper.name)?;
        if !(slot.was_untouched && keeper.log.fresh(&mut keeper.admin.connection).is_some()) {
            keeper.restore(&template_of(&template.stem), &login)?;
        }
        let (store, keeper) = (template.store.clone(), Arc::new(Mutex::new(keeper)));
        Ok(Self { slot, admin_url, login, journal, store, keeper, has_clients: true.into() })
    }
}

impl Keeper {
    /// The tables that differ from a fresh copy's, or `None` if more than that does.
    fn changed_tables(&mut self) -> Result<Option<Vec<String>>> {
        let admin = &mut self.admin.connection;
        let Some(fresh) = self.log.fresh(admin) else { return Ok(None) };
        let now = Schema::read(admin, &self.name)?.fingerprints(admin)?;
        if !now.keys().eq(fresh.keys()) || now.get("") != fresh.get("") {
            return Ok(None);
        }
        let mut tables = self.log.written_tables(admin)?;
        tables.extend(now.into_iter().filter(|(name, print)| fresh[name] != *print).map(|it| it.0));
        tables.sort();
        tables.dedup();
        Ok(Some(tables))
    }

    /// Makes the copy as the template is. Most tests change few tables, and only those are made anew.
    fn restore(&mut self, template: &str, login: &ServerUrl) -> Result<()> {
        self.admin.end_sessions(&self.name)?;
        // The last test may have left it in any state.
        let tables = self.changed_tables().unwrap_or_default();
        let Self { name, admin, log } = self;
        log.remove(&mut admin.connection)?;
        match &tables {
            None => admin.empty(name)?,
            Some(tables) => {
                for table in tables {
                    admin.run(&format!("DROP TABLE IF EXISTS {name}.{}", quoted(table)))?;
                }
            }
        }
        let admin = &mut admin.connection;
        let schema = Schema::read(admin, template)?;
        let columns = schema.columns(admin)?;
        schema.make(&mut server::connect(login)?, name, tables.as_deref(), |table| {
            let list = columns.get(&table.name).map(|it| it.join(", ")).unwrap_or_default();
            let (to, from) = (table.sql_name(name), table.sql_name(template));
            let filled =
                admin.query_drop(format!("INSERT INTO {to} ({list}) SELECT {list} FROM {from}"));
            filled.map_err(|error| table.failure(message_of(&error)))
        })?;
        log.start(admin)?;
        let fingerprints = Schema::read(admin, name)?.fingerprints(admin)?;
        log.keep_fresh(admin, &fingerprints)
    }

    fn watch(&mut self) -> Result<()> {
        self.log.watch(&mut self.admin.connection)
    }
}

impl Throwaway for TestCopy {
    fn access(&self) -> Access {
        let keeper = self.keeper.clone();
        // A server that fails here fails again when the log is read.
        let watch = Arc::new(move |_: &str| drop(lock(&keeper).watch()));
        let (login, journal) = (self.login.clone(), self.journal.clone());
        Access::Server(Box::new(ServerCopy {
            login,
            journal,
            listen: Some(watch),
            is_being_set_up: false,
        }))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot::of_copy(&self.admin_url, &self.store)?)
    }

    fn read_log(&self) -> Result<()> {
        let keeper = &mut *lock(&self.keeper);
        if self.has_clients.load(Ordering::Relaxed) {
            // A procedure may have made a table.
            keeper.watch()?;
        }
        keeper.log.read(&mut keeper.admin.connection, &self.journal)
    }

    fn end_sessions(&self) -> Result<()> {
        self.has_clients.store(false, Ordering::Relaxed);
        let Keeper { name, admin, .. } = &mut *lock(&self.keeper);
        admin.end_sessions(name)
    }

    fn is_untouched(&self) -> Result<bool> {
        Ok(lock(&self.keeper).changed_tables()?.is_some_and(|tables| tables.is_empty()))
    }

    fn release(self: Box<Self>, is_untouched: bool) {
        if is_untouched {
            self.slot.release_untouched();
        }
    }
}
