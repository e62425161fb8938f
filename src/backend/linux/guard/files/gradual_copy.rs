//! Copies a large SQLite database in WAL mode while the test reads the copy already.
//!
//! Only a checkpoint writes to the file of such a database. So while checkpoints are held off, the
//! file and a copy of the log stay one committed state, whatever else its owner does. They are held
//! off as any reader does it, by two read locks, and only until the copy is whole.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crate::audit::sqlite_file::{JOURNAL, PATIENCE, beside, close, copy_wal};
use crate::sqlite::Remainder;
use crate::sys::RangeLocks;

/// The largest page.
const BLOCK: u64 = 1 << 16;
/// One of the bytes that readers lock, and that a writer needs to itself before it changes the file.
pub(super) const READERS_BYTE: i64 = (1 << 30) + 2;
/// In the log's index. Readers of the file alone lock it, and a checkpoint needs it to itself.
const FIRST_READ_MARK: i64 = 123;

/// Each is set once that block is in the copy, or never will be.
type Blocks = [OnceLock<Result<(), Arc<io::Error>>>];

/// A real file that checkpoints stay away from.
pub(super) struct Pinned {
    file: ReadLock,
    index_path: PathBuf,
    /// `None` until a program has the database open.
    index: Option<ReadLock>,
    stamp: (u64, SystemTime),
}

impl Pinned {
    /// Fails if a program has the database to itself, or is changing its journal mode.
    pub fn new(path: &Path) -> io::Result<Self> {
        let file = ReadLock::new(path, READERS_BYTE)?;
        if beside(path, JOURNAL).exists() {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        let index_path = beside(path, "-shm");
        let index = lock_index(&index_path)?;
        Ok(Self { stamp: stamp(file.file())?, file, index_path, index })
    }

    /// Copies the log at once, and the file on a thread of its own.
    pub fn copy(self, from: &Path, to: &Path) -> io::Result<Box<dyn Remainder>> {
        let target = File::create_new(to)?;
        target.set_len(self.stamp.0)?;
        // Without a checkpoint, the log can start again only once.
        while !copy_wal(from, to)? {}
        let blocks: Arc<Blocks> =
            (0..self.stamp.0.div_ceil(BLOCK)).map(|_| OnceLock::new()).collect();
        let ((wanted, requests), shared) = (mpsc::channel(), blocks.clone());
        let copier = thread::Builder::new().spawn(move || {
            if let Err(error) = self.copy_blocks(&target, &shared, &requests).map_err(Arc::new) {
                shared.iter().for_each(|block| _ = block.set(Err(error.clone())));
            }
        })?;
        Ok(Box::new(Copying { blocks, wanted, copier: Some(copier) }))
    }

    /// Those that the test waits for come first.
    fn copy_blocks(
        mut self,
        mut target: &File,
        blocks: &Blocks,
        requests: &Receiver<Option<usize>>,
    ) -> io::Result<()> {
        let mut in_order = 0..blocks.len();
        while let Some(number) = requests.try_recv().unwrap_or_else(|_| in_order.next()) {
            if blocks[number].get().is_some() {
                continue;
            }
            if self.index.is_none() {
                self.index = lock_index(&self.index_path)?;
            }
            let (mut file, start) = (self.file.file(), SeekFrom::Start(number as u64 * BLOCK));
            file.seek(start).and(target.seek(start))?;
            io::copy(&mut file.take(BLOCK), &mut target)?;
            // A program that has only just opened it may have been quicker than the lock.
            if stamp(file)? != self.stamp {
                return Err(io::Error::other("another program changed it while it was copied"));
            }
            let _ = blocks[number].set(Ok(()));
        }
        Ok(())
    }
}

/// Waits for a checkpoint that is under way.
fn lock_index(path: &Path) -> io::Result<Option<ReadLock>> {
    let start = Instant::now();
    loop {
        match ReadLock::new(path, FIRST_READ_MARK) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && start.elapsed() < PATIENCE =>
            {
                thread::sleep(Duration::from_millis(1));
            }
            locked => return locked.map(Some),
        }
    }
}

fn stamp(file: &File) -> io::Result<(u64, SystemTime)> {
    file.metadata().and_then(|it| Ok((it.len(), it.modified()?)))
}

/// On one byte of a file that is open only for reading.
struct ReadLock(Option<RangeLocks>, i64);

impl ReadLock {
    fn new(path: &Path, byte: i64) -> io::Result<Self> {
        let locks = RangeLocks(File::open(path)?);
        let (locked, held) = (locks.lock(byte), Self(Some(locks), byte));
        locked.map(|()| held)
    }

    fn file(&self) -> &File {
        &self.0.as_ref().expect("only dropping takes the file").0
    }
}

impl Drop for ReadLock {
    fn drop(&mut self) {
        if let Some(locks) = self.0.take() {
            let _ = locks.unlock(self.1);
            close(locks.0);
        }
    }
}

struct Copying {
    blocks: Arc<Blocks>,
    /// `None` ends the copier.
    wanted: Sender<Option<usize>>,
    copier: Option<JoinHandle<()>>,
}

impl Copying {
    fn numbers(&self, bytes: Range<u64>) -> Range<usize> {
        (bytes.start / BLOCK) as usize..self.blocks.len().min(bytes.end.div_ceil(BLOCK) as usize)
    }
}

impl Remainder for Copying {
    fn has(&self, bytes: Range<u64>) -> bool {
        self.numbers(bytes).all(|number| matches!(self.blocks[number].get(), Some(Ok(()))))
    }

    fn fetch(&self, bytes: Range<u64>) -> io::Result<()> {
        self.numbers(bytes).try_for_each(|number| {
            let _ = self.wanted.send(Some(number));
            self.blocks[number].wait().clone().map_err(io::Error::other)
        })
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        let _ = self.wanted.send(None);
        let _ = self.copier.take().map(JoinHandle::join);
    }
}
