//! Connects the guard to the sinks and to the supervisor.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread};

use rustix::fs::{MemfdFlags, memfd_create};

use super::destinations::destinations;
use super::guard::{self, Guard, Policy, Redirector, Scope};
use super::nested;
use crate::backend::interface::{Enclosure, Launch};
use crate::model::{Actor, Kind};
use crate::sys::Listener;
use crate::wire::{Channel, DOOR_PATH, PROBE_PATH};

/// The guard of a job whose processes descend from `ancestor`.
pub(super) fn guard_for<'a>(
    launch: &'a Launch,
    listener: &'a Listener,
    redirector: &'a mut Redirector,
    ancestor: i32,
) -> Guard<'a> {
    let (scope, touches) = match &launch.enclosure {
        Enclosure::Seal { audited_files, .. } => {
            (Scope::Sealed { audited: audited_files.clone() }, Arc::default())
        }
        Enclosure::Area { area, allow_write, touches, .. } => (
            Scope::Guarded { folders: area.folders.clone(), allow_write: allow_write.clone() },
            touches.clone(),
        ),
    };
    let policy = Policy {
        places: launch.site.places.clone(),
        tooling: launch.site.tooling.clone(),
        granted: launch.granted.clone(),
        destinations: destinations(launch),
        run_folder: launch.site.folder.path.clone(),
        snapshots: launch.site.folder.snapshots(),
        scope,
    };
    Guard::new(listener, redirector, ancestor, policy, launch, (launch.ledger.clone(), touches))
}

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

impl guard::Host for Launch<'_> {
    fn open_special(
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

    fn open_twin(&self, file: &Path) -> io::Result<OwnedFd> {
        let twin = File::from(memfd_create("twin", MemfdFlags::CLOEXEC)?);
        twin.write_all_at((self.twin)(file)?.as_bytes(), 0)?;
        // Opened again, so that it is read-only.
        Ok(File::open(format!("/proc/self/fd/{}", twin.as_raw_fd()))?.into())
    }

    fn learn_secrets_of(&self, file: &Path) {
        self.host.learn_secrets_of(file);
    }

    fn sendmail(&self) -> PathBuf {
        match &self.enclosure {
            Enclosure::Seal { .. } => self.site.executable.clone(),
            Enclosure::Area { area, .. } => area.stubs.join("sendmail"),
        }
    }
}
