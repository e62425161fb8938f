//! Who is to blame for a change, settled across processes with file locks. The kernel releases
//! them however a process ends.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use super::error::{Error, Result};
use crate::config::paths::real;
use crate::config::{Address, Location, Source};

/// A lock on a source, held until it is dropped. Two locks conflict even within one process, so
/// asking for an exclusive one while holding a shared one waits for ever. Take several in order of name.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    /// For a test that is audited by itself. Waits until no other lock is held.
    pub fn exclusive(source: &Source, dir: &Path) -> Result<Self> {
        Self::take(source, dir, File::lock)
    }

    /// For a test or process that is granted the source. Waits until no exclusive lock is held.
    pub fn shared(source: &Source, dir: &Path) -> Result<Self> {
        Self::take(source, dir, File::lock_shared)
    }

    fn take(source: &Source, dir: &Path, lock: fn(&File) -> io::Result<()>) -> Result<Self> {
        Self::on(source, dir, "turn", lock).map_err(|e| Error::at(dir)(e).of_source(source.name()))
    }

    fn on(
        source: &Source,
        dir: &Path,
        purpose: &str,
        lock: impl Fn(&File) -> io::Result<()>,
    ) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        let stem = blake3::hash(&identity(source)).to_hex();
        let path = dir.join(format!("{}.{purpose}", &stem[..16]));
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        while let Err(error) = lock(&file) {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(Self(file))
    }
}

/// Packages that share a target folder may give one name to two sources, or two names to one.
fn identity(source: &Source) -> Vec<u8> {
    match source.location() {
        Location::Folder(path) | Location::Sqlite(path) => {
            real(path).into_os_string().into_encoded_bytes()
        }
        Location::Server(_, Address::Variable(text) | Address::Literal(text)) => {
            text.clone().into()
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not release it while a forked child has the descriptor.
        let _ = self.0.unlock();
    }
}

/// Marks an audit as running, and finds out whether another ran at any time during it.
pub(super) struct Presence {
    _running: Lock,
    /// Counts the audits that have begun.
    register: File,
    number: u64,
    found_another: bool,
}

impl Presence {
    pub fn announce(source: &Source, dir: &Path) -> io::Result<Self> {
        let register_lock = Lock::on(source, dir, "begun", File::lock)?;
        let mut register = register_lock.0.try_clone()?;
        let running = Lock::on(source, dir, "running", |_| Ok(()))?;
        let found_another = match running.0.try_lock() {
            Ok(()) => running.0.unlock().map(|()| false)?,
            Err(TryLockError::WouldBlock) => true,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        running.0.lock_shared()?;
        let number = read_count(&mut register)?.wrapping_add(1);
        register.rewind()?;
        register.write_all(&number.to_le_bytes())?;
        Ok(Self { _running: running, register, number, found_another })
    }

    pub fn overlapped(self) -> io::Result<bool> {
        let mut register = Lock(self.register);
        register.0.lock_shared()?;
        Ok(self.found_another || read_count(&mut register.0)? != self.number)
    }
}

fn read_count(register: &mut File) -> io::Result<u64> {
    let mut bytes = Vec::new();
    register.rewind()?;
    register.read_to_end(&mut bytes)?;
    Ok(bytes.first_chunk().map_or(0, |count| u64::from_le_bytes(*count)))
}
