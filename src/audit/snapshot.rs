//! A snapshot of any source. This is the one place that knows which engines are built in.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use tempfile::TempDir;

use super::error::{Error, ErrorKind, Result};
use super::folder::Folder;
use super::rows::Detail;
use crate::effect::audit::Diff;
use crate::policy::{Engine, ServerUrl};

/// A folder or database as it was at one moment.
///
/// It is kept in the temp folder, private to the user, and removed on drop.
pub struct Snapshot {
    recording: Box<dyn Recording>,
    job: Job,
}

/// What an engine keeps of a source.
pub(super) trait Recording: Send {
    /// Reads the source again.
    fn compare(&self, job: &Job, detail: Detail) -> Result<Diff>;
}

/// What an engine is given.
pub(super) struct Job {
    pub store: TempDir,
    pub left_out: Vec<String>,
    /// Where the audit itself writes.
    pub own_folders: Vec<PathBuf>,
    pub progress: Box<dyn Fn(u64, Option<u64>) + Send + Sync>,
}

impl Job {
    pub fn new(parent: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let store = builder.prefix("dry-test-audit-").tempdir_in(parent).map_err(|error| {
            Error::new(ErrorKind::Other, error).within("making a folder for the snapshot")
        })?;
        let own_folders = vec![store.path().to_owned()];
        Ok(Self { store, left_out: Vec::new(), own_folders, progress: Box::new(|_, _| {}) })
    }

    pub fn report(&self, done: u64, total: Option<u64>) {
        (self.progress)(done, total);
    }
}

impl Snapshot {
    /// Records every entry under a folder: its content, mode, owner and time.
    pub fn folder(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_folder(path.as_ref(), Job::new(&env::temp_dir())?)
    }

    /// Compares the source as it is now with this snapshot. Holds every row that differs, with its
    /// values.
    pub fn diff(&self) -> Result<Diff> {
        self.compare(Detail { rows_per_table: usize::MAX, values: true })
    }

    pub(super) fn compare(&self, detail: Detail) -> Result<Diff> {
        self.recording.compare(&self.job, detail)
    }

    pub(super) fn of_folder(path: &Path, job: Job) -> Result<Self> {
        Ok(Self { recording: Box::new(Folder::record(path, &job)?), job })
    }

    pub(super) fn of_sqlite(_: &Path, _: Job) -> Result<Self> {
        Err(feature_is_off("sqlite"))
    }

    pub(super) fn of_server(engine: Engine, _: ServerUrl, _: Job) -> Result<Self> {
        Err(feature_is_off(engine.key()))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

pub(super) fn copy_sqlite(_: &Path, _: &Path) -> Result<()> {
    Err(feature_is_off("sqlite"))
}

fn feature_is_off(feature: &str) -> Error {
    let detail = format!("it needs dry-test's cargo feature `{feature}`, which is off");
    Error::new(ErrorKind::Configuration, detail)
}
