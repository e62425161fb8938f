//! The locks by which tests, also of different processes, see which entries the others use. Each is
//! on one byte of a folder.

use std::cell::OnceCell;
use std::fs::File;
use std::path::PathBuf;

use crate::sys::RangeLocks;

/// Where locks cannot be had, other tests' entries look real, which is the safe mistake.
pub(super) struct Locks {
    folder: PathBuf,
    opened: OnceCell<Option<RangeLocks>>,
}

impl Locks {
    pub fn on(folder: PathBuf) -> Self {
        Self { folder, opened: OnceCell::new() }
    }

    fn opened(&self) -> Option<&RangeLocks> {
        self.opened.get_or_init(|| File::open(&self.folder).map(RangeLocks).ok()).as_ref()
    }

    pub fn lock(&self, byte: i64) {
        let _ = self.opened().map(|locks| locks.lock(byte));
    }

    pub fn unlock(&self, byte: i64) {
        let _ = self.opened().map(|locks| locks.unlock(byte));
    }

    pub fn is_held_by_another(&self, byte: i64) -> bool {
        self.opened().is_some_and(|locks| locks.is_locked_by_another(byte))
    }
}
