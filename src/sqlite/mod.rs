//! The SQLite files that one job uses. A real one needs no entry in `dry-test.toml`: the guard finds
//! it when it is opened, and a private copy stands in for it.

mod copy;
mod database;
mod writes;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

pub(crate) use copy::{Changes, Remainder, WHOLE, WorkingCopy};
pub(crate) use database::{Database, Origin};

use crate::audit::sqlite_file::stamp;
use crate::config::paths::{real, within};
use crate::config::{Config, Source};
use crate::lock;

pub(crate) struct SqliteFiles {
    /// The folder for copies.
    pub store: PathBuf,
    /// The audited files whose values reports may show.
    shown: Vec<PathBuf>,
    databases: Mutex<Vec<Database>>,
}

impl SqliteFiles {
    pub fn new(store: &Path, config: &Config) -> Self {
        let shown = config.sources.iter().filter(|source| source.shows_values());
        let shown = shown.filter_map(Source::path).map(Path::to_owned).collect();
        Self { store: store.to_owned(), shown, databases: Mutex::default() }
    }

    /// While this is held, the guard lets no write through, so the copies stand still.
    pub fn lock(&self) -> MutexGuard<'_, Vec<Database>> {
        lock(&self.databases)
    }

    /// For a file that has just been found.
    pub fn database(&self, path: &Path, origin: Origin, is_permitted: bool) -> Database {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Made-up data is no secret.
        let shows_values =
            origin != Origin::Real || self.shown.iter().any(|shown| real(shown) == path);
        Database { is_permitted, shows_values, ..Database::new(&name, path, origin, &self.store) }
    }

    /// Something other than SQLite is about to change what is at `path`, or below it.
    pub fn note_edit(&self, path: &Path, keeps_content: bool) {
        let mut databases = self.lock();
        // The walk of the scratch area reports such a file as any other.
        databases.retain(|it| !(it.is_fixture() && within(&it.at, path)));
        let is_hit = |it: &&mut Database| it.origin == Origin::Real && within(&it.at, path);
        for database in databases.iter_mut().filter(is_hit).filter(|_| !keeps_content) {
            // If this fails, so does the next use of what is missing.
            let _ = database.complete_copy();
            database.before_edit.get_or_insert_with(|| stamp(&database.at));
        }
    }

    /// Whether `path` is one of the copies, or lies beside one.
    pub fn is_private(&self, path: &Path) -> bool {
        let is_beside =
            |it: &Database| it.copy_path().is_some_and(|it| it.parent() == path.parent());
        self.lock().iter().any(|it| !it.is_fixture() && is_beside(it))
    }

    /// The files of the scratch area whose changes are reported by rows.
    pub fn fixtures(&self) -> Vec<PathBuf> {
        self.lock().iter().filter(|it| it.is_fixture()).map(|it| it.at.clone()).collect()
    }
}
