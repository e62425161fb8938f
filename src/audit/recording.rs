//! What every kind of source implements, and the context that it reads in.

use std::any::Any;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::error::{Error, ErrorKind, Result};
use super::rows::Detail;
use crate::model::audit::{Diff, OnProgress, Progress};
use crate::scratch::private_folder;

/// What is kept of a source, to compare it with later.
pub(super) trait Recording: Any + Send {
    /// Reads the source again.
    fn compare(&self, context: &Context, detail: Detail) -> Result<Diff>;

    /// Compares with a recording of the same kind, of this source or of a copy of it.
    fn diff_to(&self, _later: &dyn Any, _: &Context, _: Detail) -> Result<Diff> {
        Err(unlike())
    }
}

/// For two recordings that cannot be compared.
pub(super) fn unlike() -> Error {
    Error::new(ErrorKind::Other, "the two snapshots are of different kinds")
}

/// The settings of one snapshot.
pub(super) struct Context {
    /// A private folder for copies.
    pub store: TempDir,
    pub left_out: Vec<String>,
    /// Whether it may be running under a guard.
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub in_test: bool,
    /// Whether it is a throwaway, which is compared with one of another name.
    #[cfg_attr(not(any(feature = "mysql", feature = "postgres")), allow(dead_code))]
    pub is_copy: bool,
    /// Where the audit itself writes.
    pub own_folders: Vec<PathBuf>,
    /// The source's name, and the function that shows progress.
    pub progress: Option<(String, OnProgress)>,
}

impl Context {
    pub fn new(parent: &Path) -> Result<Self> {
        let store = private_folder("dry-test-audit-", parent).map_err(|error| {
            Error::new(ErrorKind::Other, error).within("making a folder for the snapshot")
        })?;
        let own_folders = vec![store.path().to_owned()];
        Ok(Self {
            store,
            left_out: Vec::new(),
            in_test: false,
            is_copy: false,
            own_folders,
            progress: None,
        })
    }

    pub fn for_test() -> Result<Self> {
        Ok(Self { in_test: true, ..Self::new(&std::env::temp_dir())? })
    }

    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn for_copy(store: &Path) -> Result<Self> {
        std::fs::create_dir_all(store).map_err(Error::at(store))?;
        Ok(Self { is_copy: true, ..Self::new(store)? })
    }

    pub fn report(&self, done: u64, total: Option<u64>) {
        if let Some((source, tell)) = &self.progress {
            tell(Progress { source: source.clone(), done, total });
        }
    }
}
