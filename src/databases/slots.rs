//! File locks, by which the processes of a run share a server. The kernel releases them however a
//! process ends.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use super::error::{Error, Result};

/// Opens the file of a lock, making it and its folder if need be.
pub(super) fn lock_file(path: &Path) -> Result<File> {
    let open = || File::options().read(true).append(true).create(true).open(path);
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| open()).map_err(Error::at(path))
}

/// Waits for `lock`, such as [`File::lock`]. It holds until the result is dropped.
pub(super) fn wait_for(path: &Path, lock: fn(&File) -> io::Result<()>) -> Result<File> {
    let file = lock_file(path)?;
    loop {
        match lock(&file) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            locked => return locked.map(|()| file).map_err(Error::at(path)),
        }
    }
}

/// The right to the copy with this number, which nobody else has until it is dropped.
pub(super) struct Slot {
    pub number: usize,
    /// Whether its last holder left the copy as the template is.
    pub was_untouched: bool,
    /// It is empty unless that is so.
    file: File,
}

impl Slot {
    /// The lowest that is free, so that there are no more copies than tests at once.
    pub fn claim(folder: &Path) -> Result<Self> {
        let mut number = 0;
        loop {
            number += 1;
            let file = lock_file(&folder.join(format!("slot-{number}")))?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => continue,
                locked => locked.map_err(io::Error::from)?,
            }
            let was_untouched = file.metadata()?.len() > 0;
            file.set_len(0)?;
            return Ok(Self { number, was_untouched, file });
        }
    }

    /// Tells the next holder that it can use the copy as it is.
    pub fn release_untouched(mut self) {
        // If that is not said, the copy is made anew.
        let _ = self.file.write_all(b"untouched");
    }
}
