//! A consistent copy of a live database that leaves no trace beside it.
//!
//! Even a read-only connection creates `-wal` and `-shm` files, and cannot remove them. So SQLite
//! is asked for a read lock only where that needs no new file, and the bytes are copied under it.
//! Where it would need one, nothing has the database open, and the copy is checked afterwards.
//!
//! To take that lock SQLite opens the log for writing, which a guard reports. So in a test, a
//! database with a log is copied without the lock, unless a writer keeps spoiling the copy.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

use super::open_read_only;
use super::pages::{PageFile, same_content, uses_wal};
use crate::audit::error::{Error, ErrorKind, Result};

/// How long a writer may keep the audit waiting.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often a test tries without the lock.
const UNLOCKED_ATTEMPTS: u32 = 20;
const WAL: &str = "-wal";
const JOURNAL: &str = "-journal";
/// It changes when SQLite starts the log again from its beginning.
const WAL_HEADER: usize = 32;

/// Writes the committed state of `from` to the one new file `to`.
pub(in crate::audit) fn copy(from: &Path, to: &Path, in_test: bool) -> Result<()> {
    let copy = || {
        let original = Original::open(from)?;
        let mut target = File::options().read(true).write(true).create_new(true).open(to)?;
        let (start, mut attempts) = (Instant::now(), 0);
        while !original.try_copy(&mut target, to, in_test && attempts < UNLOCKED_ATTEMPTS)? {
            attempts += 1;
            if start.elapsed() > PATIENCE {
                return Err(Error::new(ErrorKind::Locked, "it kept changing while it was copied"));
            }
            thread::sleep(Duration::from_millis(5));
        }
        drop(target);
        fold_in_logs(to)
    };
    copy().map_err(|error| error.within(from.display()))
}

/// Whether `path` has the bytes of `earlier` and no log that adds to them. Saves a second copy.
pub(super) fn is_identical(path: &Path, earlier: &PageFile, in_test: bool) -> Result<bool> {
    let check = || {
        let original = Original::open(path)?;
        let _lock = original.lock(in_test)?;
        let has_log = [WAL, JOURNAL].iter().any(|log| {
            fs::metadata(beside(&original.path, log)).is_ok_and(|metadata| metadata.len() > 0)
        });
        Ok(!has_log && same_content(original.file(), earlier.file())?)
    };
    check().map_err(|error: Error| error.within(path.display()))
}

struct Original {
    /// With links resolved, as SQLite does to find the logs.
    path: PathBuf,
    file: Option<File>,
}

impl Original {
    fn open(path: &Path) -> Result<Self> {
        let path = fs::canonicalize(path)?;
        let metadata = fs::metadata(&path)?;
        if !metadata.is_file() {
            return Err(Error::new(ErrorKind::Corrupt, "it is no regular file"));
        }
        let file = parked::take(&metadata).map_or_else(|| File::open(&path), Ok)?;
        Ok(Self { path, file: Some(file) })
    }

    fn file(&self) -> &File {
        self.file.as_ref().expect("only dropping takes the file")
    }

    /// A read transaction. `None` where SQLite could begin one only by writing.
    fn lock(&self, spare_log: bool) -> Result<Option<Connection>> {
        if uses_wal(self.file())? && (spare_log || !beside(&self.path, WAL).exists()) {
            return Ok(None);
        }
        let connection = open_read_only(&self.path, "readonly_shm=1")?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // In later versions of rusqlite, `busy_timeout` does not link with a SQLite before 3.44.
        connection.pragma_update(None, "busy_timeout", PATIENCE.as_millis() as i64)?;
        match connection.execute_batch("BEGIN; PRAGMA schema_version") {
            Ok(()) => Ok(Some(connection)),
            // A crash left a journal to roll back, or a log without its index.
            Err(error)
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen)
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// False if a writer got in the way.
    fn try_copy(&self, target: &mut File, to: &Path, spare_log: bool) -> Result<bool> {
        let lock = self.lock(spare_log)?;
        let (stamps, wal_header) = (self.stamps(), self.wal_header());
        target.set_len(0)?;
        target.rewind()?;
        self.file().rewind()?;
        io::copy(&mut self.file(), target)?;
        // After the file: whatever a checkpoint has moved into it meanwhile is in the log too, as
        // long as the log has not been started again.
        self.copy_log(WAL, to)?;
        if lock.is_some() || wal_header.is_some() {
            // A journal then belongs to a transaction that has not touched the file.
            remove_if_present(&beside(to, JOURNAL))?;
            return Ok(self.wal_header() == wal_header);
        }
        self.copy_log(JOURNAL, to)?;
        Ok(same_content(self.file(), target)? && self.stamps() == stamps)
    }

    fn copy_log(&self, suffix: &str, to: &Path) -> io::Result<()> {
        let to = beside(to, suffix);
        match File::open(beside(&self.path, suffix)) {
            Ok(mut log) => io::copy(&mut log, &mut File::create(to)?).map(drop),
            Err(error) if error.kind() == io::ErrorKind::NotFound => remove_if_present(&to),
            Err(error) => Err(error),
        }
    }

    fn stamps(&self) -> [Option<(u64, SystemTime)>; 3] {
        ["", WAL, JOURNAL].map(|suffix| {
            let metadata = fs::metadata(beside(&self.path, suffix)).ok()?;
            Some((metadata.len(), metadata.modified().ok()?))
        })
    }

    fn wal_header(&self) -> Option<[u8; WAL_HEADER]> {
        let mut header = [0; WAL_HEADER];
        File::open(beside(&self.path, WAL)).ok()?.read_exact(&mut header).ok()?;
        Some(header)
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        self.file.take().into_iter().for_each(parked::put);
    }
}

/// Has SQLite recover the copy, as it would after a crash.
fn fold_in_logs(copy: &Path) -> Result<()> {
    if [WAL, JOURNAL].iter().any(|log| beside(copy, log).exists()) {
        let connection = Connection::open(copy)?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA wal_checkpoint(TRUNCATE)")?;
        connection.close().map_err(|(_, error)| error)?;
        remove_if_present(&beside(copy, JOURNAL))?;
    }
    Ok(())
}

fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_file(path) } else { Ok(()) }
}

/// Closing any descriptor of a file drops every POSIX lock that the process has on it, those of a
/// test's own connection included. So descriptors stay open, for reuse, until the file is deleted.
#[cfg(unix)]
mod parked {
    use std::fs::{File, Metadata};
    use std::os::unix::fs::MetadataExt;
    use std::sync::Mutex;

    static FILES: Mutex<Vec<File>> = Mutex::new(Vec::new());

    pub fn take(wanted: &Metadata) -> Option<File> {
        let mut files = crate::lock(&FILES);
        let is_wanted = |own: Metadata| (own.dev(), own.ino()) == (wanted.dev(), wanted.ino());
        let index = files.iter().position(|file| file.metadata().is_ok_and(is_wanted))?;
        Some(files.swap_remove(index))
    }

    pub fn put(file: File) {
        let mut files = crate::lock(&FILES);
        files.push(file);
        files.retain(|file| file.metadata().is_ok_and(|metadata| metadata.nlink() > 0));
    }
}

#[cfg(not(unix))]
mod parked {
    use std::fs::{File, Metadata};

    pub fn take(_: &Metadata) -> Option<File> {
        None
    }

    pub fn put(_: File) {}
}
