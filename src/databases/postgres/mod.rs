//! PostgreSQL, from version 14. A copy is a database made from the template, on a private server or
//! a scratch one. One that stays untouched serves the next test too.

mod build;
mod private;
mod server;
mod witness;

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use self::private::Private;
use self::server::{Server, drop_database, failed};
use self::witness::Witness;
use super::engine::{Access, Template, Throwaway};
use super::error::Result;
use super::preparation::Preparation;
use super::private_server::PrivateServer;
use super::setup::SetupFile;
use super::slots::{Slot, lock_file, wait_for};
use crate::audit::{Detail, Snapshot};
use crate::config::ServerUrl;
use crate::lock;
use crate::model::Journal;
use crate::model::audit::Diff;
use crate::protocols::ServerCopy;

struct Postgres {
    server: Server,
    host: Host,
    store: PathBuf,
    /// Untouched copies that this process holds.
    idle: Mutex<Vec<Held>>,
}

enum Host {
    Private(PrivateServer),
    Scratch {
        /// Holds the locks.
        folder: PathBuf,
        /// Shared by the processes that use the template.
        in_use: File,
        is_cacheable: bool,
    },
}

struct Held {
    slot: Slot,
    name: String,
    witness: Arc<Mutex<Witness>>,
}

pub(super) fn prepare(preparation: &Preparation) -> Result<Arc<dyn Template>> {
    let files = preparation.setup_files()?;
    let (server, host) = match preparation.scratch_server()? {
        Some(admin) => on_scratch_server(admin, preparation, &files)?,
        None => {
            let recipe = Private::find(preparation, &files)?;
            let key = preparation.key(&files, &build::OWN_SQL.concat(), Some(&recipe.initdb))?;
            let running = PrivateServer::open(preparation, &key, &recipe)?;
            (private::server_in(&running.folder), Host::Private(running))
        }
    };
    Ok(Arc::new(Postgres {
        server,
        host,
        store: preparation.store.clone(),
        idle: Mutex::default(),
    }))
}

fn on_scratch_server(
    admin: ServerUrl,
    preparation: &Preparation,
    files: &[SetupFile],
) -> Result<(Server, Host)> {
    let depends_on = build::OWN_SQL.concat() + admin.password.as_deref().unwrap_or_default();
    let (prefix, key) = (preparation.name_prefix(), preparation.key(files, &depends_on, None)?);
    let server = Server { admin, template: format!("{prefix}_{key}"), is_private: false };
    let _turn = wait_for(&preparation.state.join("start.lock"), File::lock)?;
    let users_of = |template: &str| preparation.state.join(template).join("users.lock");
    let in_use = wait_for(&users_of(&server.template), File::lock_shared)?;
    let mut admin = server.connect()?;
    let query = "SELECT datname::text, shobj_description(oid, 'pg_database') FROM pg_database \
                 WHERE datname ~ ('^' || $1 || '_[0-9a-f]{8}$')";
    let mut is_built = false;
    for row in admin.query(query, &[&prefix]).map_err(failed("cannot list its templates"))? {
        let name = row.get(0);
        if name == server.template {
            is_built = row.get::<_, Option<&str>>(1) == Some(build::FINISHED);
        } else if lock_file(&users_of(name))?.try_lock().is_ok() {
            build::remove(&mut admin, name)?;
            crate::scratch::remove_tree(&preparation.state.join(name))?;
        }
    }
    if !is_built {
        build::build(&server, preparation, files)?;
    }
    let folder = preparation.state.join(&server.template);
    Ok((server, Host::Scratch { folder, in_use, is_cacheable: preparation.is_cacheable() }))
}

impl Postgres {
    fn claim(&self) -> Result<Held> {
        let (Host::Private(PrivateServer { folder, .. }) | Host::Scratch { folder, .. }) =
            &self.host;
        let slot = Slot::claim(folder)?;
        let name = format!("{}_{}", self.server.template, slot.number);
        if !slot.was_untouched {
            self.server.copy_template(&name)?;
        }
        let witness = Witness::open(&self.server.admin_at(&name))?;
        Ok(Held { slot, name, witness: Arc::new(Mutex::new(witness)) })
    }

    /// A private server goes as a whole. On a scratch one, what cannot be dropped now is dropped by
    /// the next holder of its slot.
    fn give_up(&self, Held { slot, name, witness }: Held, is_untouched: bool) {
        drop(witness);
        match self.host {
            Host::Private(_) if is_untouched => slot.release_untouched(),
            Host::Private(_) => {}
            Host::Scratch { .. } => {
                let _ = self.server.connect().and_then(|mut it| drop_database(&mut it, &name));
            }
        }
    }
}

impl Template for Postgres {
    fn copy(self: Arc<Self>, journal: Arc<Journal>) -> Result<Box<dyn Throwaway>> {
        let idle = lock(&self.idle).pop();
        let held = idle.map_or_else(|| self.claim(), Ok)?;
        Ok(Box::new(Copy { template: self, held, journal }))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let url = self.server.admin_at(&self.server.template);
        let Host::Private(PrivateServer { folder, .. }) = &self.host else {
            return Ok(Snapshot::of_copy(&url, &self.store)?);
        };
        // It goes with the server, and so cannot be of another template.
        let folder = folder.join("snapshot");
        let _turn = wait_for(&folder.join("lock"), File::lock)?;
        Ok(Snapshot::of_postgres_template(url, &folder, &self.store)?)
    }

    fn hide_own(&self, diff: &mut Diff) {
        let is_own = |kind: &str, name: &str| {
            kind == "database" || (kind == "trigger" && name.contains(".dry_test_"))
        };
        diff.schema.retain(|change| !is_own(&change.kind, &change.name));
    }

    fn close(&self) {
        lock(&self.idle).drain(..).for_each(|held| self.give_up(held, true));
        // The last process that uses a copy of real data takes it away.
        if let Host::Scratch { in_use, is_cacheable: false, .. } = &self.host
            && in_use.try_lock().is_ok()
        {
            let _ = self
                .server
                .connect()
                .and_then(|mut it| build::remove(&mut it, &self.server.template));
        }
    }
}

struct Copy {
    template: Arc<Postgres>,
    held: Held,
    journal: Arc<Journal>,
}

impl Throwaway for Copy {
    fn access(&self) -> Access {
        // The sinks may outlive the test, and must not keep the session open.
        let witness = Arc::downgrade(&self.held.witness);
        let listen =
            move |channel: &str| witness.upgrade().iter().for_each(|it| lock(it).listen(channel));
        Access::Server(Box::new(ServerCopy {
            login: self.template.server.owner_at(&self.held.name),
            journal: self.journal.clone(),
            listen: Some(Arc::new(listen)),
            is_being_set_up: false,
        }))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot::of_copy(
            &self.template.server.admin_at(&self.held.name),
            &self.template.store,
        )?)
    }

    fn read_log(&self) -> Result<()> {
        lock(&self.held.witness).read_log(&self.journal)
    }

    fn end_sessions(&self) -> Result<()> {
        lock(&self.held.witness).end_sessions()
    }

    fn is_untouched(&self) -> Result<bool> {
        lock(&self.held.witness).is_untouched()
    }

    fn diff_of_rows(&self, earlier: &Snapshot, detail: Detail) -> Result<Option<Diff>> {
        let url = self.template.server.admin_at(&self.held.name);
        lock(&self.held.witness).diff_of_rows(earlier, &url, detail)
    }

    fn release(self: Box<Self>, is_untouched: bool) {
        match is_untouched {
            true => lock(&self.template.idle).push(self.held),
            false => self.template.give_up(self.held, false),
        }
    }
}
