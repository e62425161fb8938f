//! Connects the guard to the sinks and to the rest of the supervisor.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};

use super::nested;
use crate::backend::linux::guard::{Host, Policy, Scope};
use crate::config::Granted;
use crate::model::Actor;
use crate::protocols::Sinks;
use crate::secret::Decoys;
use crate::supervisor::clients::{Client, serve_in_background};
use crate::supervisor::run::Run;
use crate::supervisor::session::Session;
use crate::wire::{DOOR_PATH, PROBE_PATH};

pub(super) struct Surroundings<'a> {
    pub run: &'a Arc<Run>,
    pub sinks: &'a Sinks,
    /// `None` for the sealed process.
    pub session: Option<&'a Arc<Session>>,
}

impl Surroundings<'_> {
    pub fn rules(&self, granted: Granted, scope: Scope) -> Policy {
        let destinations = self.destinations(&granted);
        let Run { places, tooling, folder, .. } = &**self.run;
        Policy {
            places: places.clone(),
            tooling: tooling.clone(),
            granted,
            destinations,
            run_folder: folder.path.clone(),
            snapshots: folder.snapshots(),
            scope,
        }
    }

    fn open_door(&self, thread: i32, by: &dyn Fn() -> Actor) -> io::Result<OwnedFd> {
        let identity = |process: &str| {
            Path::new(&format!("/proc/{process}/exe"))
                .metadata()
                .map(|file| (file.dev(), file.ino()))
        };
        let is_same_program = identity(&thread.to_string())? == identity("self")?;
        let (ours, theirs) = UnixStream::pair()?;
        match (is_same_program, self.session) {
            (true, Some(session)) => {
                serve_in_background(ours, Client::Guarded(session.clone(), by()))?
            }
            (true, None) => serve_in_background(ours, Client::Sealed(self.run.clone()))?,
            (false, None) => nested::start_supervisor_for(self.run, thread, ours)?,
            (false, Some(_)) => return Err(io::Error::from_raw_os_error(libc::EBUSY)),
        }
        Ok(theirs.into())
    }
}

impl Host for Surroundings<'_> {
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
            Some(self.open_door(thread, by))
        } else if bytes.ends_with(b".pem") && path == self.run.trust_file() {
            self.run.fill_trust_file().err().map(|error| Err(error.kind().into()))
        } else {
            None
        }
    }

    fn open_twin(&self, file: &Path) -> io::Result<OwnedFd> {
        let text = match self.session {
            Some(session) => session.twin(file)?,
            None => {
                let granted = self.run.sealed_grants.get_or_init(Granted::default);
                self.run.twin(file, granted, &Decoys::default())?
            }
        };
        let twin = File::from(memfd_create("twin", MemfdFlags::CLOEXEC)?);
        twin.write_all_at(text.as_bytes(), 0)?;
        // Opened again, so that it is read-only.
        Ok(File::open(format!("/proc/self/fd/{}", twin.as_raw_fd()))?.into())
    }

    fn learn_secrets_of(&self, file: &Path) {
        self.run.learn_secrets_of(file);
    }

    fn sendmail(&self) -> PathBuf {
        self.session.map_or_else(
            || self.run.executable.clone(),
            |session| session.area.stubs.join("sendmail"),
        )
    }
}
