//! Throwaways on MySQL and MariaDB.
//!
//! Neither can copy a database, so a copy is made object by object. Each has a login of its own name,
//! which reaches nothing else, and a second database beside it for its log.

mod copy;
mod log;
mod private;
mod schema;
mod script;
mod server;
mod transfer;

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use self::copy::TestCopy;
use self::private::Installed;
use self::server::Admin;
use super::engine::{Access, Template, Throwaway};
use super::error::{Error, Result};
use super::preparation::Preparation;
use super::private_server::PrivateServer;
use super::setup::SetupFile;
use super::slots::wait_for;
use crate::audit::Snapshot;
use crate::config::ServerUrl;
use crate::model::Journal;
use crate::model::audit::Diff;
use crate::protocols::ServerCopy;

/// Raise it when a template or a copy that an earlier build has left would not do.
const LAYOUT: &str = "mysql 1";

struct Mysql {
    admin: ServerUrl,
    /// The start of the names of the template, its copies and their logins.
    stem: String,
    /// Holds the locks of the copies.
    slots: PathBuf,
    store: PathBuf,
    home: Home,
}

enum Home {
    Private {
        _server: PrivateServer,
    },
    Scratch {
        /// Every process that uses the template shares this lock.
        users: File,
        start_lock: PathBuf,
        keeps_template: bool,
    },
}

pub(super) fn prepare(preparation: &Preparation) -> Result<Arc<dyn Template>> {
    let files = preparation.setup_files()?;
    let store = preparation.store.clone();
    let Some(admin) = preparation.scratch_server()? else {
        let program = private::find_server(preparation)?;
        let key = preparation.key(&files, LAYOUT, Some(&program))?;
        let stem = "dry_test".to_owned();
        let build =
            |admin: &ServerUrl| build(&mut Admin::connect(admin)?, &stem, preparation, &files);
        let server = PrivateServer::open(preparation, &key, &Installed::new(program, &build)?)?;
        let (admin, slots) = (private::admin(&server.folder), server.folder.clone());
        return Ok(Arc::new(Mysql {
            admin,
            stem,
            slots,
            store,
            home: Home::Private { _server: server },
        }));
    };
    let (prefix, key) = (preparation.name_prefix(), preparation.key(&files, LAYOUT, None)?);
    let stem = format!("{prefix}_{key}");
    let start_lock = preparation.state.join("start.lock");
    let _turn = wait_for(&start_lock, File::lock)?;
    let users_of = |key: &str| preparation.state.join(format!("{key}.users"));
    let users = wait_for(&users_of(&key), File::lock_shared)?;
    let mut server = Admin::connect(&admin)?;
    server.remove_all(&prefix, |rest| {
        let other_key = rest.split('_').next().unwrap_or_default();
        other_key != key && !File::open(users_of(other_key)).is_ok_and(|it| it.try_lock().is_err())
    })?;
    let slots = preparation.state.join(format!("{key}.slots"));
    if !server.has_database(&log::database_of(&template_of(&stem)))? {
        server.remove_all(&stem, |_| true)?;
        let built = build(&mut server, &stem, preparation, &files);
        built.inspect_err(|_| drop(server.remove_all(&stem, |_| true)))?;
    }
    let home = Home::Scratch { users, start_lock, keeps_template: preparation.is_cacheable() };
    Ok(Arc::new(Mysql { admin, stem, slots, store, home }))
}

fn template_of(stem: &str) -> String {
    format!("{stem}_t")
}

fn build(
    admin: &mut Admin,
    stem: &str,
    preparation: &Preparation,
    files: &[SetupFile],
) -> Result<()> {
    let template = template_of(stem);
    admin.empty(&template)?;
    let login = admin.login(&template)?;
    if let Some(source) = preparation.source_url()? {
        transfer::from_source(&source, &login)?;
    }
    let journal = Arc::default();
    (preparation.run_setup_command)(Access::Server(Box::new(ServerCopy {
        login: login.clone(),
        journal,
        listen: None,
        is_being_set_up: true,
    })))?;
    admin.end_sessions(&template)?;
    script::run(files, &login, &preparation.database.name)?;
    admin.stop_events(&template)?;
    // A template has no log, so this says that it is whole.
    admin.run(&format!("CREATE DATABASE {}", log::database_of(&template)))
}

impl Template for Mysql {
    fn copy(self: Arc<Self>, journal: Arc<Journal>) -> Result<Box<dyn Throwaway>> {
        Ok(Box::new(TestCopy::claim(&self, journal)?))
    }

    /// Of a fresh copy, since a server does not always print a definition as it was given.
    fn snapshot(&self) -> Result<Snapshot> {
        let copy = Box::new(TestCopy::claim(self, Arc::default())?);
        let snapshot = copy.snapshot()?;
        copy.release(true);
        Ok(snapshot)
    }

    fn hide_own(&self, diff: &mut Diff) {
        diff.schema
            .retain(|change| !(change.kind == "trigger" && log::is_own_trigger(&change.name)));
    }

    /// The last user of a scratch server takes the copies away. A later run removes what this cannot.
    fn close(&self) {
        let Home::Scratch { users, start_lock, keeps_template } = &self.home else { return };
        let _turn = wait_for(start_lock, File::lock);
        if users.unlock().is_ok() && users.try_lock().is_ok() {
            let _ = fs::remove_dir_all(&self.slots);
            let goes = |rest: &str| !(*keeps_template && rest.starts_with('t'));
            let _ = Admin::connect(&self.admin).and_then(|mut it| it.remove_all(&self.stem, goes));
            let _ = users.unlock();
        }
    }
}

impl From<mysql::Error> for Error {
    fn from(error: mysql::Error) -> Self {
        Self::Engine("its server failed", message_of(&error).into())
    }
}

/// The client wraps each message in the name of its kind.
fn message_of(error: &mysql::Error) -> String {
    match error {
        mysql::Error::MySqlError(refusal) => {
            format!("{} (error {})", refusal.message, refusal.code)
        }
        mysql::Error::IoError(cause) => cause.to_string(),
        mysql::Error::CodecError(cause) => cause.to_string(),
        mysql::Error::DriverError(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

fn code_of(error: &mysql::Error) -> Option<u16> {
    if let mysql::Error::MySqlError(refusal) = error { Some(refusal.code) } else { None }
}
