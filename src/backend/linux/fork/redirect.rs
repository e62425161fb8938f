//! Leads the sealed process's output through the supervisor, if that turns out to be needed.
//!
//! The process is forked before its grants are known, so its pipes can only be sent afterwards.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::stdio::{dup2_stderr, dup2_stdout};

use super::{receive_descriptors, send_descriptors};
use crate::wire::{Channel, Relay};

/// Made before the fork, so that both processes have it.
pub(crate) struct Redirect {
    supervisor: UnixStream,
    sealed: UnixStream,
}

impl Redirect {
    pub fn new() -> io::Result<Self> {
        UnixStream::pair().map(|(supervisor, sealed)| Self { supervisor, sealed })
    }

    /// In the supervisor: gives the pipes to read. With no relay the process keeps its streams.
    pub fn decide(&self, relay: Option<Relay>) -> io::Result<[Option<PipeReader>; 2]> {
        // Receiving descriptors is a trapped call, which most runs are spared.
        Channel(&self.supervisor).send(&relay.is_some())?;
        let Some(relay) = relay else { return Ok([None, None]) };
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let theirs = [&their_stdout, if relay.is_joined() { &their_stdout } else { &their_stderr }];
        send_descriptors(&self.supervisor, &theirs.map(AsFd::as_fd), 0)?;
        [&stdout, &stderr]
            .into_iter()
            .try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        Ok([Some(stdout), (!relay.is_joined()).then_some(stderr)])
    }

    /// In the sealed process, once it is released.
    pub fn follow(self) -> io::Result<()> {
        if !Channel(&self.sealed).receive()? {
            return Ok(());
        }
        let pipes = <[_; 2]>::try_from(receive_descriptors(&self.sealed)?);
        let [stdout, stderr] = pipes.map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(dup2_stdout(stdout).and_then(|()| dup2_stderr(stderr))?)
    }
}
