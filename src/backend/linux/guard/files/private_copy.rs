//! Makes and opens the private copy of a SQLite database that another program may be writing to.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::fs::{Mode, OFlags};

use super::gradual_copy::{Pinned, READERS_BYTE};
use super::on_behalf::How;
use crate::audit::sqlite_file::bytes::uses_wal;
use crate::audit::sqlite_file::{self, Locking, PATIENCE, close};
use crate::sqlite::{Database, WorkingCopy};
use crate::sys::RangeLocks;

pub(super) fn open(path: &Path, how: How) -> io::Result<File> {
    let flags = OFlags::from_bits_retain(how.flags as u32) | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::from_bits_truncate(how.mode))?.into())
}

/// The path of the database's copy, which is made if there is none yet.
pub(super) fn copy_of(database: &mut Database) -> io::Result<PathBuf> {
    let copy = database.make_copy(|from, to| {
        let real = RangeLocks(File::open(from)?);
        let copied = lock(&real).map_err(Into::into).and_then(|it| sqlite_file::copy(from, to, it));
        let _ = real.unlock(READERS_BYTE);
        close(real.0);
        copied
    });
    copy.map(|copy| copy.path.clone()).map_err(|error| io::Error::other(error.cause()))
}

/// Begins the copy of a large database in WAL mode, unless there is one or it must be made at once.
pub(super) fn begin_copy(database: &mut Database) -> io::Result<()> {
    let Database { name, at, store, copy, .. } = database;
    if copy.is_none()
        && let Ok(real) = Pinned::new(at)
    {
        *copy = Some(WorkingCopy::gradual(name, store, |to| real.copy(at, to))?);
    }
    Ok(())
}

/// Unlike SQLite, this does not give way to a writer that waits for readers to leave: the test
/// itself may be one of those.
fn lock(real: &RangeLocks) -> io::Result<Locking> {
    let start = Instant::now();
    // A lock would keep the last connection from removing the log when it closes.
    while !uses_wal(&real.0)? {
        match real.lock(READERS_BYTE) {
            Ok(()) => return Ok(Locking::Held),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Ok(Locking::Never),
            Err(_) if start.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(1)),
            Err(_) => return Err(io::Error::other("another program keeps it locked")),
        }
    }
    Ok(Locking::SparingLog)
}
