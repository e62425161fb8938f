//! A snapshot of any source. This is the one place that knows which engines are built in.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use tempfile::TempDir;

use super::error::{Error, ErrorKind, Result};
use super::folder::Folder;
use super::rows::Detail;
use crate::config::{Engine, ServerUrl};
use crate::model::audit::{Diff, OnProgress, Progress};

/// A folder or database as it was at one moment.
///
/// It is kept in the temp folder, private to the user, and removed on drop.
pub struct Snapshot {
    recording: Box<dyn Recording>,
    pub(super) job: Job,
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
    /// Whether it may be running under a guard.
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub in_test: bool,
    /// Where the audit itself writes.
    pub own_folders: Vec<PathBuf>,
    /// The source's name, and whom to tell.
    pub progress: Option<(String, OnProgress)>,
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
        Ok(Self { store, left_out: Vec::new(), in_test: false, own_folders, progress: None })
    }

    fn for_test() -> Result<Self> {
        Ok(Self { in_test: true, ..Self::new(&env::temp_dir())? })
    }

    pub fn report(&self, done: u64, total: Option<u64>) {
        if let Some((source, tell)) = &self.progress {
            tell(Progress { source: source.clone(), done, total });
        }
    }
}

impl Snapshot {
    /// Records every entry under a folder: its content, mode, owner and time.
    ///
    /// Reading a file drops the POSIX locks that this process has on it, so close your own
    /// connections to any SQLite database in the folder first.
    pub fn folder(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_folder(path.as_ref(), Job::for_test()?)
    }

    /// Records a SQLite database, with what is still in its write-ahead log.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_sqlite(path.as_ref(), Job::for_test()?)
    }

    /// Records every schema of the PostgreSQL database at a `postgres://` URL.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Self> {
        Self::of_url(Engine::Postgres, url)
    }

    /// Records the MySQL or MariaDB database that a `mysql://` URL names, or else all of them.
    #[cfg(feature = "mysql")]
    pub fn mysql(url: &str) -> Result<Self> {
        Self::of_url(Engine::Mysql, url)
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

    #[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
    pub(super) fn of_sqlite(path: &Path, job: Job) -> Result<Self> {
        #[cfg(feature = "sqlite")]
        return Ok(Self { recording: Box::new(super::sqlite::Sqlite::record(path, &job)?), job });
        #[cfg(not(feature = "sqlite"))]
        Err(feature_is_off("sqlite"))
    }

    #[cfg_attr(not(any(feature = "postgres", feature = "mysql")), allow(unused_variables))]
    pub(super) fn of_server(engine: Engine, url: ServerUrl, job: Job) -> Result<Self> {
        match engine {
            #[cfg(feature = "postgres")]
            Engine::Postgres => {
                Ok(Self { recording: Box::new(super::postgres::Postgres::record(url, &job)?), job })
            }
            #[cfg(feature = "mysql")]
            Engine::Mysql => {
                Ok(Self { recording: Box::new(super::mysql::Mysql::record(url, &job)?), job })
            }
            #[allow(unreachable_patterns)]
            _ => Err(feature_is_off(engine.key())),
        }
    }

    #[cfg(any(feature = "postgres", feature = "mysql"))]
    fn of_url(engine: Engine, url: &str) -> Result<Self> {
        let url = ServerUrl::parse(engine, url)
            .map_err(|problem| Error::new(ErrorKind::Configuration, problem))?;
        Self::of_server(engine, url, Job::for_test()?)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

#[cfg(feature = "sqlite")]
pub(super) fn copy_sqlite(from: &Path, to: &Path) -> Result<()> {
    super::sqlite::copy(from, to, false)
}

#[cfg(not(feature = "sqlite"))]
pub(super) fn copy_sqlite(_: &Path, _: &Path) -> Result<()> {
    Err(feature_is_off("sqlite"))
}

fn feature_is_off(feature: &str) -> Error {
    let detail = format!("it needs dry-test's cargo feature `{feature}`, which is off");
    Error::new(ErrorKind::Configuration, detail)
}
