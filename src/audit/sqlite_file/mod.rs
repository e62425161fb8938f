//! A consistent copy of a live database that leaves no trace beside it.
//!
//! Even a read-only connection creates `-wal` and `-shm` files, and cannot remove them. So SQLite
//! is asked for a read lock only where that needs no new file, and the bytes are copied under it.
//! Where it would need one, nothing has the database open, and the copy is checked afterwards.
//!
//! To take that lock SQLite opens the log for writing, which a guard reports. So in a test, a
//! database with a log is copied without the lock, unless a writer keeps spoiling the copy.
//!
//! Without the `sqlite` feature no lock is taken here, and the copy keeps its logs beside it.

pub(crate) mod bytes;
#[cfg(feature = "sqlite")]
pub(super) mod linked;
mod parked;

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

pub(crate) use parked::close;

use self::bytes::same_content;
#[cfg(feature = "sqlite")]
use self::linked::{fold_in_logs, read_lock};
use super::error::{Error, ErrorKind, Result};

/// How long a writer may keep the audit waiting.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
/// How often a test tries without the lock.
const UNLOCKED_ATTEMPTS: u32 = 20;
pub(crate) const WAL: &str = "-wal";
pub(crate) const JOURNAL: &str = "-journal";
/// It changes when SQLite starts the log again from its beginning.
const WAL_HEADER: usize = 32;

/// How writers are kept from spoiling a copy.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Locking {
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    Always,
    /// The log is not opened for writing, unless that is the only way.
    SparingLog,
    /// The caller keeps writers away from the file, as a read lock does without a log.
    Held,
    /// The copy is checked afterwards. For a database whose writer may be waiting for the caller.
    Never,
}

/// A file's length and time, if it exists.
pub(crate) type Stamp = Option<(u64, SystemTime)>;

/// Writes the committed state of `from` to the new file `to`.
pub(crate) fn copy(from: &Path, to: &Path, mut locking: Locking) -> Result<()> {
    let mut copy = || {
        let original = Original::open(from)?;
        let mut target = File::options().read(true).write(true).create_new(true).open(to)?;
        let (start, mut attempts) = (Instant::now(), 0);
        while !original.try_copy(&mut target, to, locking)? {
            attempts += 1;
            if locking == Locking::SparingLog && attempts == UNLOCKED_ATTEMPTS {
                locking = Locking::Always;
            }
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
#[cfg(feature = "sqlite")]
pub(super) fn is_identical(path: &Path, earlier: &File, locking: Locking) -> Result<bool> {
    let check = || {
        let original = Original::open(path)?;
        let _lock = read_lock(&original, locking)?;
        let has_log = [WAL, JOURNAL].iter().any(|log| {
            fs::metadata(beside(&original.path, log)).is_ok_and(|metadata| metadata.len() > 0)
        });
        Ok(!has_log && same_content(original.file(), earlier)?)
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
        let file = parked::take(&metadata, || File::open(&path))?;
        Ok(Self { path, file: Some(file) })
    }

    fn file(&self) -> &File {
        self.file.as_ref().expect("only dropping takes the file")
    }

    /// False if a writer got in the way.
    fn try_copy(&self, target: &mut File, to: &Path, locking: Locking) -> Result<bool> {
        let lock = read_lock(self, locking)?;
        let (before, log_before) = (stamps(&self.path), wal_header(&self.path));
        // ext4 writes a file out when it is closed, if it has been emptied.
        if target.metadata()?.len() > 0 {
            target.set_len(0)?;
            target.rewind()?;
        }
        self.file().rewind()?;
        io::copy(&mut self.file(), target)?;
        // After the file: whatever a checkpoint has moved into it meanwhile is in the log too, as
        // long as the log has not been started again.
        copy_log(&self.path, WAL, to)?;
        if lock.is_some() || log_before.is_some() {
            // A journal then belongs to a transaction that has not touched the file.
            remove_if_present(&beside(to, JOURNAL))?;
            return Ok(wal_header(&self.path) == log_before);
        }
        copy_log(&self.path, JOURNAL, to)?;
        Ok(locking == Locking::Held
            || same_content(self.file(), target)? && stamps(&self.path) == before)
    }
}

/// Copies the write-ahead log alone. False if it has been started again meanwhile.
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) fn copy_wal(from: &Path, to: &Path) -> io::Result<bool> {
    let before = wal_header(from);
    copy_log(from, WAL, to).map(|()| wal_header(from) == before)
}

fn copy_log(from: &Path, suffix: &str, to: &Path) -> io::Result<()> {
    let to = beside(to, suffix);
    match File::open(beside(from, suffix)) {
        Ok(mut log) => io::copy(&mut log, &mut File::create(to)?).map(drop),
        Err(error) if error.kind() == io::ErrorKind::NotFound => remove_if_present(&to),
        Err(error) => Err(error),
    }
}

fn wal_header(from: &Path) -> Option<[u8; WAL_HEADER]> {
    let mut header = [0; WAL_HEADER];
    File::open(beside(from, WAL)).ok()?.read_exact(&mut header).ok()?;
    Some(header)
}

impl Drop for Original {
    fn drop(&mut self) {
        self.file.take().into_iter().for_each(parked::put);
    }
}

#[cfg(not(feature = "sqlite"))]
fn read_lock(_: &Original, _: Locking) -> Result<Option<()>> {
    Ok(None)
}

#[cfg(not(feature = "sqlite"))]
fn fold_in_logs(_: &Path) -> Result<()> {
    Ok(())
}

pub(crate) fn stamp(file: &Path) -> Stamp {
    let metadata = fs::metadata(file).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn stamps(database: &Path) -> [Stamp; 3] {
    ["", WAL, JOURNAL].map(|suffix| stamp(&beside(database, suffix)))
}

pub(crate) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_file(path) } else { Ok(()) }
}
