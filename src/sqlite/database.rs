//! One SQLite file that a job uses.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::copy::WorkingCopy;
use crate::audit::sqlite_file::{self, Locking, Stamp, stamp};
use crate::audit::{self, Detail};
use crate::model::Effect;
use crate::model::audit::Diff;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Real,
    /// It lies in the scratch area, and is its own copy.
    Fixture,
    Throwaway,
}

pub(crate) struct Database {
    pub name: String,
    /// The path that the code opens.
    pub at: PathBuf,
    pub origin: Origin,
    /// No change to it fails the job.
    pub is_permitted: bool,
    pub shows_values: bool,
    pub store: PathBuf,
    /// `None` while the real file is only read.
    pub copy: Option<WorkingCopy>,
    /// The real file's length and time before a sealed test first went at it without SQLite.
    pub before_edit: Option<Stamp>,
    /// By thread, the opens for writing that were given the real file, and have yet to use it as
    /// SQLite would. Any other program's writes fail there, unseen.
    pub unproven: HashMap<i32, (u64, Effect)>,
}

impl Database {
    pub fn new(name: &str, at: &Path, origin: Origin, store: &Path) -> Self {
        Self {
            name: name.to_owned(),
            at: at.to_owned(),
            origin,
            is_permitted: false,
            shows_values: false,
            store: store.to_owned(),
            copy: None,
            before_edit: None,
            unproven: HashMap::new(),
        }
    }

    pub fn is_fixture(&self) -> bool {
        self.origin == Origin::Fixture
    }

    pub fn copy_path(&self) -> Option<&PathBuf> {
        self.copy.as_ref().map(|copy| &copy.path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.at].into_iter().chain(self.copy_path()).map(PathBuf::as_path)
    }

    /// Whether an open descriptor of this file is one of the database's.
    pub fn is_read_through(&self, file: &Path) -> bool {
        self.paths().any(|path| path.as_os_str() == file.as_os_str())
    }

    /// Whether a new connection to this path leads to the database. Once a sealed test has replaced
    /// the real file, only those that are open still use the copy.
    pub fn is_at(&self, path: &Path) -> bool {
        self.is_read_through(path) && self.before_edit.is_none_or(|it| it == stamp(&self.at))
    }

    /// By its name, or by as much of the end of its path as tells it from another.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.at.ends_with(name)
    }

    /// `copy` must write a consistent copy of its first path to its second.
    pub fn make_copy(
        &mut self,
        copy: impl FnOnce(&Path, &Path) -> audit::Result<()>,
    ) -> audit::Result<&mut WorkingCopy> {
        let made = match self.copy.take() {
            Some(made) => made,
            None if self.is_fixture() => WorkingCopy::watch(self.at.clone(), &self.store)?,
            None => WorkingCopy::new(&self.name, &self.store, |to| copy(&self.at, to))?,
        };
        Ok(self.copy.insert(made))
    }

    /// Whether some of these bytes have yet to reach its copy.
    pub fn lacks(&self, bytes: Range<u64>) -> bool {
        self.copy.as_ref().is_some_and(|copy| copy.lacks(bytes))
    }

    pub fn complete_copy(&mut self) -> io::Result<()> {
        self.copy.as_mut().map_or(Ok(()), WorkingCopy::complete)
    }

    pub fn changes(&mut self, detail: Detail) -> audit::Result<Diff> {
        self.complete_copy()?;
        let copy = self.make_copy(|from, to| sqlite_file::copy(from, to, Locking::SparingLog))?;
        Ok(copy.since_arranged(detail)?.diff)
    }
}
