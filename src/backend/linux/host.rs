//! The files and programs that the supervisor supplies in place of real ones.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{io, thread};

use rustix::fs::{MemfdFlags, memfd_create};

use super::nested;
use crate::backend::interface::{Enclosure, Launch};
use crate::model::{Actor, Kind};
use crate::wire::{Channel, DOOR_PATH, PROBE_PATH};

/// Only a process of this same executable is served, as a request may name code in it.
fn open_door(launch: &Launch, thread: i32, by: &dyn Fn() -> Actor) -> io::Result<OwnedFd> {
    let executable = |process: &str| {
        fs::metadata(format!("/proc/{process}/exe")).map(|file| (file.dev(), file.ino()))
    };
    let (ours, theirs) = UnixStream::pair()?;
    if executable(&thread.to_string())? == executable("self")? {
        let by = if matches!(launch.job.kind, Kind::Seal) { Actor::default() } else { by() };
        let serve = launch.serve.clone();
        thread::Builder::new().spawn(move || serve(Channel(Box::new(ours)), by))?;
    } else if matches!(launch.job.kind, Kind::Seal) {
        nested::start_supervisor_for(launch, thread, ours)?;
    } else {
        return Err(io::Error::from_raw_os_error(libc::EBUSY));
    }
    Ok(theirs.into())
}

/// A file that exists only in memory.
pub(super) fn read_only_file(name: &str, content: &[u8]) -> io::Result<OwnedFd> {
    let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
    file.write_all_at(content, 0)?;
    // Opened again, so that it is read-only.
    Ok(File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))?.into())
}

impl Launch<'_> {
    /// Answers the opening of a path that is the supervisor's own business.
    pub(super) fn open_special(
        &self,
        path: &Path,
        thread: i32,
        by: &dyn Fn() -> Actor,
    ) -> Option<io::Result<OwnedFd>> {
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes == PROBE_PATH.as_bytes() {
            Some(Err(io::Error::from_raw_os_error(libc::EALREADY)))
        } else if bytes == DOOR_PATH.as_bytes() {
            Some(open_door(self, thread, by))
        } else if bytes.ends_with(b".pem") && path == self.site.trust_file() {
            self.host.fill_trust_file().err().map(Err)
        } else {
            None
        }
    }

    /// A read-only copy of this `.env` file, with decoys for its secrets.
    pub(super) fn open_twin(&self, file: &Path) -> io::Result<OwnedFd> {
        read_only_file("twin", (self.twin)(file)?.as_bytes())
    }

    /// The program that stands in for `sendmail`.
    pub(super) fn sendmail(&self) -> PathBuf {
        match &self.enclosure {
            Enclosure::Seal { .. } => self.site.executable.clone(),
            Enclosure::Area { area, .. } => area.stubs.join("sendmail"),
        }
    }
}
