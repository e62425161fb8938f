//! The file that a test's connections really use, and the earlier versions that it is compared with.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{io, mem};

use tempfile::TempDir;

use super::writes::{CHANGE_COUNTER, Commits, Writes, is_checkpoint, is_same_page};
use crate::audit::file_comparison::{Comparison, compare, feature_is_off};
use crate::audit::sqlite_file::bytes::{read_at, read_header, uses_wal};
use crate::audit::sqlite_file::{self, Locking, Stamp, WAL, beside, stamp};
use crate::audit::{self, Detail};
use crate::model::Actor;
use crate::scratch::private_folder;

/// The committed state of a database at one moment, in a folder of its own.
struct Version {
    folder: TempDir,
    file: File,
}

impl Version {
    const NAME: &str = "version";

    /// `write` is given the path of the file that it must make.
    pub fn new<E: From<io::Error>>(
        store: &Path,
        write: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<Self, E> {
        let folder = private_folder("sqlite-", store)?;
        let path = folder.path().join(Self::NAME);
        write(&path)?;
        Ok(Self { file: File::open(path)?, folder })
    }

    /// It must take no lock, since the connection that holds one may be waiting for the supervisor.
    fn of(database: &Path, store: &Path, locking: Locking) -> audit::Result<Arc<Self>> {
        Self::new(store, |to| sqlite_file::copy(database, to, locking)).map(Arc::new)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(Self::NAME)
    }

    fn has_page(&self, page: u32, bytes: &[u8]) -> bool {
        let (mut old, offset) =
            (vec![0; bytes.len()], u64::from(page.max(1) - 1) * bytes.len() as u64);
        read_at(&self.file, offset, &mut old).is_ok() && is_same_page(page, old, bytes)
    }
}

/// What has become of a copy since it was last looked at.
pub(crate) struct Changes {
    pub commits: Commits,
    /// Something was committed, by writes that the guard did not see.
    pub has_unseen_commit: bool,
    /// It is an error without the `sqlite` feature, or if the file is no database any more.
    pub comparison: audit::Result<Comparison>,
}

pub(crate) const WHOLE: Range<u64> = 0..u64::MAX;

/// What is still on its way into the file of a copy.
pub(crate) trait Remainder: Send {
    fn has(&self, bytes: Range<u64>) -> bool;

    /// Waits for these bytes.
    fn fetch(&self, bytes: Range<u64>) -> io::Result<()>;
}

pub(crate) struct WorkingCopy {
    pub path: PathBuf,
    /// While there is one, the copy has only been read, and no versions are kept.
    remainder: Option<Box<dyn Remainder>>,
    file: Option<File>,
    store: PathBuf,
    /// `None` where the file is somebody else's to remove.
    _folder: Option<TempDir>,
    /// When `arrange` last ended. Without the `sqlite` feature, no versions are kept.
    arranged: Option<Arc<Version>>,
    /// Up to here, its changes are in the ledger.
    recorded: Option<Arc<Version>>,
    stamps: [Stamp; 2],
    writes: Writes,
    /// Some program other than SQLite has it open, and may write in ways of its own.
    pub has_stranger: bool,
    /// Whether it may differ from the file that it was copied from.
    pub is_written: bool,
}

impl WorkingCopy {
    /// A new file with this name, which `write` must make.
    pub fn new(
        name: &str,
        store: &Path,
        write: impl FnOnce(&Path) -> audit::Result<()>,
    ) -> audit::Result<Self> {
        let folder = private_folder("sqlite-", store)?;
        let path = folder.path().join(name);
        write(&path)?;
        let mut copy = Self::at(path, store, Some(folder))?;
        copy.begin_with_own_file().map(|()| copy)
    }

    /// As [`Self::new`], for a file that `begin` only begins to fill.
    pub fn gradual(
        name: &str,
        store: &Path,
        begin: impl FnOnce(&Path) -> io::Result<Box<dyn Remainder>>,
    ) -> io::Result<Self> {
        let folder = private_folder("sqlite-", store)?;
        let path = folder.path().join(name);
        let remainder = begin(&path)?;
        let mut copy = Self::at(path, store, Some(folder))?;
        (copy.remainder, copy.stamps) = (Some(remainder), stamps(&copy.path));
        Ok(copy)
    }

    /// For a file that is there already.
    pub fn watch(path: PathBuf, store: &Path) -> audit::Result<Self> {
        let mut copy = Self::at(path, store, None)?;
        copy.begin(Locking::Never).map(|()| copy)
    }

    fn at(path: PathBuf, store: &Path, folder: Option<TempDir>) -> io::Result<Self> {
        Ok(Self {
            file: Some(File::open(&path)?),
            stamps: [None; 2],
            path,
            remainder: None,
            store: store.to_owned(),
            _folder: folder,
            arranged: None,
            recorded: None,
            writes: Writes::default(),
            has_stranger: false,
            is_written: false,
        })
    }

    /// Nothing can have been committed to it yet.
    fn begin_with_own_file(&mut self) -> audit::Result<()> {
        // Any write must move the time, even on a file system with a coarse clock.
        File::options().write(true).open(&self.path)?.set_modified(SystemTime::UNIX_EPOCH)?;
        self.begin(Locking::Held)
    }

    /// Changes are measured from here on.
    fn begin(&mut self, locking: Locking) -> audit::Result<()> {
        let first = cfg!(feature = "sqlite").then(|| Version::of(&self.path, &self.store, locking));
        self.recorded = first.transpose()?;
        (self.arranged, self.stamps) = (self.recorded.clone(), stamps(&self.path));
        Ok(())
    }

    pub fn lacks(&self, bytes: Range<u64>) -> bool {
        self.remainder.as_ref().is_some_and(|remainder| !remainder.has(bytes))
    }

    pub fn fetch(&self, bytes: Range<u64>) -> io::Result<()> {
        self.remainder.as_ref().map_or(Ok(()), |remainder| remainder.fetch(bytes))
    }

    /// Makes a gradual copy ready to be changed.
    pub fn complete(&mut self) -> io::Result<()> {
        if self.remainder.is_some() {
            self.fetch(WHOLE)?;
            self.begin_with_own_file().map_err(|error| io::Error::other(error.cause()))?;
            self.remainder = None;
        }
        Ok(())
    }

    fn file(&self) -> &File {
        self.file.as_ref().expect("only dropping takes the file")
    }

    /// These bytes are about to be written at this offset, to the file or to its write-ahead log.
    pub fn note_write(
        &mut self,
        to_log: bool,
        write: (u64, &[u8]),
        by: &dyn Fn() -> Actor,
    ) -> io::Result<()> {
        // Even a reader moves the log into the file, as it closes.
        if self.remainder.is_some() && !to_log && is_checkpoint(write, &read_header(self.file())?) {
            return self.fetch(write.0..write.0.saturating_add(write.1.len() as u64));
        }
        self.complete()?;
        self.is_written = true;
        let recorded = self.recorded.as_deref();
        let differs = |page, bytes: &[u8]| !recorded.is_some_and(|it| it.has_page(page, bytes));
        if to_log {
            self.writes.note_in_log(write, &differs, by);
        } else {
            let header = read_header(self.file())?;
            self.writes.note_in_file(write, &header, &differs, by);
        }
        Ok(())
    }

    pub fn note_unlock(&mut self) -> io::Result<()> {
        if !uses_wal(self.file())? {
            self.writes.note_unlock();
        }
        Ok(())
    }

    /// Makes its present state the one that later changes are measured from.
    pub fn take_changes(&mut self, detail: Detail) -> Option<Changes> {
        if self.remainder.is_some() {
            // A write that the guard sees would have completed it. A reader at most empties the log.
            let [_, log] = stamps(&self.path);
            let is_unseen = mem::replace(&mut self.stamps[1], log) != log && log.is_some();
            let unread = || io::Error::other("its log was written, but not as SQLite does it");
            return is_unseen.then(|| Changes {
                commits: Commits::new(),
                has_unseen_commit: true,
                comparison: Err(unread().into()),
            });
        }
        let seen = self.writes.take();
        let is_stamped = mem::replace(&mut self.stamps, stamps(&self.path)) != self.stamps;
        let is_unseen = is_stamped && (seen.is_none() || self.has_stranger);
        let commits = seen.unwrap_or_default();
        if commits.is_empty() && !(is_unseen || (is_stamped && self.recorded.is_some())) {
            return None;
        }
        let earlier = self.recorded.clone();
        let comparison = self.compare(&earlier, detail).map(|(now, comparison)| {
            self.recorded = Some(now);
            comparison
        });
        let counter = |version: &Option<Arc<Version>>| {
            Some(read_header(&version.as_ref()?.file).ok()?[CHANGE_COUNTER].to_vec())
        };
        let has_unseen_commit = is_unseen && counter(&earlier) != counter(&self.recorded);
        Some(Changes { commits, has_unseen_commit, comparison })
    }

    /// Takes what has changed for set-up.
    pub fn accept(&mut self) -> audit::Result<()> {
        let is_stamped = mem::replace(&mut self.stamps, stamps(&self.path)) != self.stamps;
        if (self.writes.take().is_some() || is_stamped) && self.recorded.is_some() {
            self.recorded = Some(Version::of(&self.path, &self.store, Locking::Never)?);
        }
        self.arranged = self.recorded.clone();
        Ok(())
    }

    pub fn since_arranged(&self, detail: Detail) -> audit::Result<Comparison> {
        Ok(self.compare(&self.arranged, detail)?.1)
    }

    fn compare(
        &self,
        earlier: &Option<Arc<Version>>,
        detail: Detail,
    ) -> audit::Result<(Arc<Version>, Comparison)> {
        let earlier = earlier.as_ref().ok_or_else(feature_is_off)?;
        let now = Version::of(&self.path, &self.store, Locking::Never)?;
        let comparison = compare(&earlier.path(), &now.path(), &self.store, detail)?;
        Ok((now, comparison))
    }
}

impl Drop for WorkingCopy {
    fn drop(&mut self) {
        self.file.take().into_iter().for_each(sqlite_file::close);
    }
}

/// A reader makes an empty log too, and a journal holds nothing that is committed.
fn stamps(database: &Path) -> [Stamp; 2] {
    [stamp(database), stamp(&beside(database, WAL)).filter(|&(length, _)| length > 0)]
}
