//! A snapshot of any source. This is the one place that knows which engines are built in.

use std::fmt;
use std::path::Path;

use super::error::{Error, ErrorKind, Result};
use super::folder::Folder;
use super::recording::{Context, Recording};
use super::rows::Detail;
use crate::config::{Engine, Location, ServerUrl, Source};
use crate::model::audit::Diff;

/// A folder or database as it was at one moment.
///
/// It is kept in the temp folder, private to the user, and removed on drop.
pub struct Snapshot {
    recording: Box<dyn Recording>,
    pub(super) context: Context,
}

impl Snapshot {
    /// Records every entry under a folder: its content, mode, owner and time.
    ///
    /// Reading a file drops the POSIX locks that this process has on it, so close your own
    /// connections to any SQLite database in the folder first.
    pub fn folder(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_folder(path.as_ref(), Context::for_test()?)
    }

    /// Records a SQLite database, with what is still in its write-ahead log.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_sqlite(path.as_ref(), Context::for_test()?)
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

    /// Records the Redis or Valkey database that a `redis://` URL names, or else all of them. A key
    /// is a row, in the table that its text before the first colon names.
    #[cfg(feature = "redis")]
    pub fn redis(url: &str) -> Result<Self> {
        Self::of_url(Engine::Redis, url)
    }

    /// Compares the source as it is now with this snapshot. Holds every row that differs, with its
    /// values.
    pub fn diff(&self) -> Result<Diff> {
        self.compare(Detail { rows_per_table: usize::MAX, values: true })
    }

    pub(super) fn compare(&self, detail: Detail) -> Result<Diff> {
        self.recording.compare(&self.context, detail)
    }

    /// Records a throwaway on a server. The snapshot is kept in `store`.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) fn of_copy(url: &ServerUrl, store: &Path) -> Result<Self> {
        Self::of_server(url.engine, url.clone(), Context::for_copy(store)?)
    }

    /// As [`Self::of_copy`], for a template whose snapshot processes share through `folder`.
    #[cfg(feature = "postgres")]
    pub(crate) fn of_postgres_template(
        url: ServerUrl,
        folder: &Path,
        store: &Path,
    ) -> Result<Self> {
        let context = Context::for_copy(store)?;
        Ok(Self::new(super::postgres::Postgres::shared(url, folder, &context)?, context))
    }

    /// See `Postgres::compare_tables`.
    #[cfg(feature = "postgres")]
    pub(crate) fn compare_postgres_tables(
        &self,
        copy: (&mut postgres::Client, &ServerUrl),
        written: &[super::WrittenTable],
        detail: Detail,
    ) -> Result<Option<Diff>> {
        let recording: &dyn std::any::Any = &*self.recording;
        let own = recording.downcast_ref::<super::postgres::Postgres>();
        own.ok_or_else(super::recording::unlike)?.compare_tables(
            copy,
            written,
            &self.context,
            detail,
        )
    }

    /// As [`Self::of_copy`]. Times of expiry count from `epoch`, in milliseconds since 1970.
    #[cfg(feature = "redis")]
    pub(crate) fn of_redis_copy(url: ServerUrl, epoch: i64, store: &Path) -> Result<Self> {
        let context = Context::for_copy(store)?;
        Ok(Self::new(super::redis::Redis::record(url, epoch, &context)?, context))
    }

    pub(crate) fn diff_to(&self, later: &Self, detail: Detail) -> Result<Diff> {
        self.recording.diff_to(&*later.recording, &later.context, detail)
    }

    fn new(recording: impl Recording + 'static, context: Context) -> Self {
        Self { recording: Box::new(recording), context }
    }

    pub(super) fn of_folder(path: &Path, context: Context) -> Result<Self> {
        Ok(Self::new(Folder::record(path, &context)?, context))
    }

    #[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
    pub(super) fn of_sqlite(path: &Path, context: Context) -> Result<Self> {
        #[cfg(feature = "sqlite")]
        return Ok(Self::new(super::sqlite::Sqlite::record(path, &context)?, context));
        #[cfg(not(feature = "sqlite"))]
        Err(feature_is_off("sqlite"))
    }

    #[cfg_attr(not(feature = "__servers"), allow(unused_variables))]
    pub(super) fn of_server(engine: Engine, url: ServerUrl, context: Context) -> Result<Self> {
        match engine {
            #[cfg(feature = "redis")]
            Engine::Redis => Ok(Self::new(super::redis::Redis::record(url, 0, &context)?, context)),
            #[cfg(feature = "postgres")]
            Engine::Postgres => {
                Ok(Self::new(super::postgres::Postgres::record(url, &context)?, context))
            }
            #[cfg(feature = "mysql")]
            Engine::Mysql => Ok(Self::new(super::mysql::Mysql::record(url, &context)?, context)),
            #[allow(unreachable_patterns)]
            _ => Err(feature_is_off(engine.key())),
        }
    }

    #[cfg(feature = "__servers")]
    fn of_url(engine: Engine, url: &str) -> Result<Self> {
        let url = ServerUrl::parse(engine, url)
            .map_err(|problem| Error::new(ErrorKind::Configuration, problem))?;
        Self::of_server(engine, url, Context::for_test()?)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

/// Writes a consistent copy of a SQLite source to `to`, which must not exist.
#[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
pub(crate) fn stage(source: &Source, to: &Path) -> Result<()> {
    let staged = match source.location() {
        #[cfg(feature = "sqlite")]
        Location::Sqlite(path) => {
            super::sqlite_file::copy(path, to, super::sqlite_file::Locking::Always)
        }
        #[cfg(not(feature = "sqlite"))]
        Location::Sqlite(_) => Err(feature_is_off("sqlite")),
        _ => Err(Error::new(ErrorKind::Configuration, "only a `sqlite` source can be staged")),
    };
    staged.map_err(|error| error.of_source(source.name()))
}

/// The audit's login to a server.
pub(crate) fn url_of(source: &Source, env: &dyn Fn(&str) -> Option<String>) -> Result<ServerUrl> {
    let url = source.url(env).map_err(|problem| Error::new(ErrorKind::Configuration, problem));
    url.map_err(|error| error.of_source(source.name()))
}

/// Logs in and out again, so that a source that cannot be reached fails before any test's body.
pub(crate) fn try_login(source: &str, url: &ServerUrl) -> Result<()> {
    let tried = match url.engine {
        #[cfg(feature = "mysql")]
        Engine::Mysql => super::mysql::connect(url).map(drop),
        #[cfg(feature = "redis")]
        Engine::Redis => super::redis::try_login(url),
        #[cfg(feature = "postgres")]
        Engine::Postgres => super::postgres::connect(url).map(drop),
        #[allow(unreachable_patterns)]
        engine => Err(feature_is_off(engine.key())),
    };
    tried.map_err(|error| error.of_source(source))
}

fn feature_is_off(feature: &str) -> Error {
    let detail = format!("it needs dry-test's cargo feature `{feature}`, which is off");
    Error::new(ErrorKind::Configuration, detail)
}
