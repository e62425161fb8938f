//! Throwaways on Redis or Valkey. A copy is a whole server, filled from the template's image.

mod files;
mod image;
mod log;
mod private;
mod scratch;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use self::log::Log;
use self::private::{Lease, Pool};
use self::scratch::{Turn, Unusable, has_strangers};
use super::engine::{Access, Template, Throwaway};
use super::error::{Error, Result};
use super::preparation::Preparation;
use super::setup::SetupFile;
use crate::audit::Snapshot;
use crate::config::{Database, ServerUrl};
use crate::lock;
use crate::model::Journal;
use crate::protocols::ServerCopy;
use crate::resp::{self, Client, Info, Reply};

/// The harness's own lasting connections go by this name.
const OWN_NAME: &str = "dry-test";
/// How long the server may take over what dead clients have sent.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

struct RedisTemplate {
    host: Host,
    image: PathBuf,
    store: PathBuf,
    /// On a scratch server it is taken in advance, since later a test has the turn.
    snapshot: Mutex<Option<Snapshot>>,
}

enum Host {
    Private(Pool),
    Scratch(ServerUrl),
}

pub(super) fn prepare(preparation: &Preparation) -> Result<Arc<dyn Template>> {
    let (files, store) = (preparation.setup_files()?, preparation.store.clone());
    fs::create_dir_all(&store).map_err(Error::at(&store))?;
    let (image, host) = match preparation.scratch_server()? {
        None => Pool::open(preparation, &files).map(|pool| (pool.image(), Host::Private(pool)))?,
        Some(url) => {
            // A copy is all of the server, whichever database the URL names.
            let url = ServerUrl { database: None, ..url };
            (image_from_scratch_server(preparation, &files, &url)?, Host::Scratch(url))
        }
    };
    let template = RedisTemplate { host, image, store, snapshot: Mutex::default() };
    if let Host::Scratch(_) = template.host {
        let snapshot = template.snapshot()?;
        *lock(&template.snapshot) = Some(snapshot);
    }
    Ok(Arc::new(template))
}

fn image_from_scratch_server(
    preparation: &Preparation,
    files: &[SetupFile],
    url: &ServerUrl,
) -> Result<PathBuf> {
    // A test that named both would wait for itself.
    let shares_it = |other: &&Database| {
        let own = other.server_url(&|name| preparation.environment.text(name));
        other.name != preparation.database.name
            && own.is_ok_and(|own| own.is_some_and(|own| own.shares_server(url)))
    };
    if let Some(other) = preparation.config.databases.iter().find(shares_it) {
        return Err(Unusable::Shared(other.name.clone()).into());
    }
    let _turn = Turn::wait(url)?;
    // An image suits only the kind of server that made it.
    let server = Client::connect(url)?.info()?;
    let key = preparation.key(files, server.get("redis_build_id").unwrap_or_default(), None)?;
    let folder = if preparation.is_cacheable() { &preparation.state } else { &preparation.store };
    let image = folder.join(format!("{key}.image"));
    if !image.exists() {
        fs::create_dir_all(folder).map_err(Error::at(folder))?;
        build(preparation, files, url, &image)?;
    }
    Ok(image)
}

/// Sets an empty server up, and saves its image.
fn build(preparation: &Preparation, files: &[SetupFile], url: &ServerUrl, to: &Path) -> Result<()> {
    let now = Client::connect(url)?.info()?.time()?;
    if let Some(source) = preparation.source_url()? {
        let copied = tempfile::tempdir_in(&preparation.store)?;
        let image = copied.path().join("image");
        image::save(&source, &image).map_err(Error::engine("cannot read what `copy_of` names"))?;
        image::load(&image, url, now)?;
    }
    let copy = ServerCopy {
        login: url.clone(),
        journal: Arc::default(),
        listen: None,
        is_being_set_up: true,
    };
    (preparation.run_setup_command)(Access::Server(Box::new(copy)))?;
    files.iter().try_for_each(|file| files::run(file, url))?;
    image::save(url, to)
}

impl RedisTemplate {
    fn fill(&self) -> Result<Filled> {
        let (url, is_filled, claim) = match &self.host {
            Host::Private(pool) => {
                let lease = pool.lease()?;
                (lease.url.clone(), lease.is_filled, Claim::Private(Box::new(lease)))
            }
            Host::Scratch(url) => (url.clone(), false, Claim::Scratch { _turn: Turn::wait(url)? }),
        };
        let mut control = Client::connect(&url)?;
        control.call(&["CLIENT", "SETNAME", OWN_NAME])?;
        let mut at_first = control.info()?;
        let epoch = at_first.time()?;
        if !is_filled {
            image::load(&self.image, &url, epoch)?;
            at_first = control.info()?;
        }
        let store = self.store.clone();
        Ok(Filled { url, control: Mutex::new(control), at_first, epoch, store, claim })
    }
}

impl Template for RedisTemplate {
    fn copy(self: Arc<Self>, journal: Arc<Journal>) -> Result<Box<dyn Throwaway>> {
        let server = self.fill()?;
        let log = Mutex::new(Log::start(&server.url, journal.clone())?);
        Ok(Box::new(RedisCopy { log, journal, server }))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        if let Some(taken) = lock(&self.snapshot).take() {
            return Ok(taken);
        }
        let server = self.fill()?;
        server.snapshot().inspect(|_| server.release(true))
    }
}

/// A server that holds the template.
struct Filled {
    url: ServerUrl,
    control: Mutex<Client>,
    at_first: Info,
    /// When it was filled. Snapshots count times from here, so that those of two copies agree.
    epoch: i64,
    store: PathBuf,
    claim: Claim,
}

enum Claim {
    Private(Box<Lease>),
    Scratch { _turn: Turn },
}

impl Filled {
    fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot::of_redis_copy(self.url.clone(), self.epoch, &self.store)?)
    }

    fn release(self, is_untouched: bool) {
        // Keys that expire would have less time left in the next test, or be gone.
        let is_timeless = |(name, counts): (&str, &str)| {
            !name.starts_with("db") || !counts.contains("expires=") || counts.contains("expires=0,")
        };
        if let Claim::Private(lease) = self.claim
            && is_untouched
            && self.at_first.entries().all(is_timeless)
        {
            lease.slot.release_untouched();
        }
    }
}

struct RedisCopy {
    log: Mutex<Log>,
    journal: Arc<Journal>,
    server: Filled,
}

impl Throwaway for RedisCopy {
    fn access(&self) -> Access {
        let (login, journal) = (self.server.url.clone(), self.journal.clone());
        Access::Server(Box::new(ServerCopy {
            login,
            journal,
            listen: None,
            is_being_set_up: false,
        }))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        self.server.snapshot()
    }

    fn read_log(&self) -> Result<()> {
        Ok(lock(&self.log).read(&mut lock(&self.server.control))?)
    }

    /// The server drops a connection once it has run all that came on it.
    fn end_sessions(&self) -> Result<()> {
        let started = Instant::now();
        while has_strangers(&mut lock(&self.server.control))? {
            if started.elapsed() > DRAIN_LIMIT {
                return Err(Unusable::InUse.into());
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// The server counts every change. Only a save resets that, and a private one never saves.
    fn is_untouched(&self) -> Result<bool> {
        const COUNTER: &str = "rdb_changes_since_last_save";
        let Filled { control, at_first, claim, .. } = &self.server;
        let now = lock(control).info()?;
        let is_same = now.get(COUNTER).is_some_and(|count| Some(count) == at_first.get(COUNTER));
        Ok(is_same && matches!(claim, Claim::Private(_)))
    }

    fn release(self: Box<Self>, is_untouched: bool) {
        self.server.release(is_untouched);
    }
}

fn empty(client: &mut Client) -> std::result::Result<(), resp::Error> {
    client.call(&["FLUSHALL"])?;
    client.call(&["FUNCTION", "FLUSH"]).map(drop)
}

/// From the reply to `CLIENT LIST`.
fn client_names(list: Reply) -> std::result::Result<Vec<String>, resp::Error> {
    let list = String::from_utf8_lossy(&list.into_bytes()?).into_owned();
    let name =
        |line: &str| line.split(' ').find_map(|it| it.strip_prefix("name=")).map(String::from);
    Ok(list.lines().map(|line| name(line).unwrap_or_default()).collect())
}

impl From<resp::Error> for Error {
    fn from(cause: resp::Error) -> Self {
        Self::engine("its server failed")(cause)
    }
}
