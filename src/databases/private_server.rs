//! A server of our own, from the installed programs.
//!
//! It runs in a temp folder, on a copy of the cached data, so nothing that a run does outlives it.
//! The processes that use it share a lock, and a warden ends it once that has been free for a moment.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::error::{Error, Result};
use super::preparation::Preparation;
use super::slots::wait_for;
use crate::backend::{StopSignals, USERS_LOCK, Warden};
use crate::config::paths::machine_temp;
use crate::scratch::{copy_tree, private_folder, remove_tree};

const PATIENCE: Duration = Duration::from_secs(120);
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);
/// In a server's folder. This alone is cached.
pub(super) const DATA: &str = "data";

/// How one engine runs privately. Each program runs confined: it can write only in `folder`, cannot
/// connect to anything, and is not root. The server must listen on a socket in that folder alone.
pub(super) trait Recipe {
    const STOP: StopSignals;

    /// The program that fills [`DATA`], which is there and empty. `None` if there is no need.
    fn initialise(&self, folder: &Path) -> Option<Vec<OsString>>;

    /// The server's command line. It must stay in the foreground.
    fn serve(&self, folder: &Path) -> Vec<OsString>;

    fn is_ready(&self, folder: &Path) -> bool;

    /// Makes the template on the running server.
    fn build(&self, folder: &Path) -> Result<()>;
}

/// It runs for at least as long as this lives.
pub(super) struct PrivateServer {
    pub folder: PathBuf,
    _in_use: File,
}

impl PrivateServer {
    /// Joins the server that runs for this key, or starts it. Its template has been built.
    pub fn open<R: Recipe>(preparation: &Preparation, key: &str, recipe: &R) -> Result<Self> {
        let _turn = wait_for(&preparation.state.join("start.lock"), File::lock)?;
        let record = preparation.state.join(format!("{key}.running"));
        if let Some(server) = Self::join(&record).filter(|it| recipe.is_ready(&it.folder)) {
            return Ok(server);
        }
        let cache = preparation.state.join(format!("{key}.data"));
        remove_outdated(&preparation.state, &cache);
        let server = if cache.exists() { Self::on_copy_of(&cache)? } else { Self::empty()? };
        if cache.exists() {
            server.serve(recipe)?;
        } else {
            if let Some(command) = recipe.initialise(&server.folder) {
                server.run(&command)?;
            }
            let warden = server.serve(recipe)?;
            recipe.build(&server.folder)?;
            if preparation.is_cacheable() {
                warden.stop()?;
                server.wait_for_end(&warden)?;
                server.save(&cache)?;
                server.serve(recipe)?;
            }
        }
        fs::write(&record, &*server.folder.to_string_lossy()).map_err(Error::at(&record))?;
        Ok(server)
    }

    pub fn join(record: &Path) -> Option<Self> {
        let folder = PathBuf::from(fs::read_to_string(record).ok()?);
        let users = File::open(folder.join(USERS_LOCK)).ok()?;
        // A warden that has the lock removes the folder before it lets go.
        users.lock_shared().ok()?;
        folder.exists().then_some(Self { folder, _in_use: users })
    }

    /// A folder with an empty [`DATA`]. It goes some time after the first program has started in it.
    pub fn empty() -> Result<Self> {
        // Not in `TMPDIR`, where the server's user may not get, or a socket's path may be too long.
        let made = private_folder("dry-test-server-", machine_temp());
        let folder = made.map_err(Error::at(machine_temp()))?.keep();
        let data = private_folder(DATA, &folder)?.keep();
        fs::rename(data, folder.join(DATA))?;
        Ok(Self { _in_use: wait_for(&folder.join(USERS_LOCK), File::lock_shared)?, folder })
    }

    /// As [`Self::empty`], with a copy of `data`.
    pub fn on_copy_of(data: &Path) -> Result<Self> {
        let server = Self::empty()?;
        let copied = copy_tree(data, &server.folder.join(DATA));
        copied.inspect_err(|_| drop(remove_tree(&server.folder))).map_err(Error::at(data))?;
        Ok(server)
    }

    /// Starts the server, and waits until it answers.
    pub fn serve<R: Recipe>(&self, recipe: &R) -> Result<Warden> {
        let warden = Warden::start(&self.folder, &recipe.serve(&self.folder), R::STOP)?;
        let has_answered = wait_until(|| match warden.outcome() {
            Some(_) => Some(false),
            None => recipe.is_ready(&self.folder).then_some(true),
        });
        if has_answered == Some(true) { Ok(warden) } else { Err(failure(&warden)) }
    }

    /// Runs a program to its end, confined as the server is.
    pub fn run(&self, command: &[OsString]) -> Result<()> {
        self.wait_for_end(&Warden::start(&self.folder, command, StopSignals::KILL)?)
    }

    fn wait_for_end(&self, warden: &Warden) -> Result<()> {
        if wait_until(|| warden.outcome()) == Some(true) { Ok(()) } else { Err(failure(warden)) }
    }

    fn save(&self, cache: &Path) -> Result<()> {
        let save = || {
            let draft = private_folder("draft-", cache.parent().unwrap_or(cache))?;
            copy_tree(&self.folder.join(DATA), draft.path())?;
            fs::rename(draft.path(), cache)
        };
        save().map_err(Error::at(cache))
    }
}

fn wait_until<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        match look() {
            None => thread::sleep(BETWEEN_LOOKS.max(started.elapsed() / 50)),
            found => return found,
        }
    }
    None
}

fn failure(warden: &Warden) -> Error {
    Error::program(&warden.name(), &warden.log())
}

/// Removes the caches of earlier set-ups, and the folders of servers whose wardens were killed.
fn remove_outdated(state: &Path, cache: &Path) {
    for path in fs::read_dir(state).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|it| it == "running") {
            let folder = PathBuf::from(fs::read_to_string(&path).unwrap_or_default());
            if !Warden::remove_if_abandoned(&folder) {
                continue;
            }
            let _ = fs::remove_file(path);
        } else if path.is_dir() && path != cache {
            let _ = remove_tree(&path);
        }
    }
}
