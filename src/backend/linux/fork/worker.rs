//! A worker as the supervisor holds it.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::keeper::{KEEPER, keeper};
use super::work::Setup;
use super::{Packed, Pipes, output_pipes, take_over};
use crate::backend::interface::Error;
use crate::backend::linux::guard::Guard;
use crate::config::Variables;
use crate::sys::{Listener, Memory};
use crate::wire::{Channel, Trouble};

/// The supervisor's ends. Dropping them retires the worker.
pub(crate) struct Worker {
    pub pid: i32,
    pub setup: Setup,
    pub listener: Listener,
    pub events: UnixStream,
    /// To the test's process.
    pub test: UnixStream,
    /// What the test's process sends without waiting.
    pub notes: Arc<PipeReader>,
}

impl Worker {
    /// Has the keeper fork one, which confines itself so that only `scratch` and what the setup
    /// opens stay writable.
    pub fn start(
        setup: Setup,
        scratch: Vec<OsString>,
        variables: &Variables,
    ) -> Result<(Self, Pipes), Error> {
        let failed = Error::io("cannot start a worker of the fork server");
        let fork = || -> io::Result<_> {
            let (events, their_events) = UnixStream::pair()?;
            let (test, their_test) = UnixStream::pair()?;
            let (notes, their_notes) = io::pipe()?;
            let (pipes, [stdout, stderr]) = output_pipes(setup.relay)?;
            rustix::io::ioctl_fionbio(&their_notes, true)?;
            let theirs =
                [their_events.into(), their_test.into(), their_notes.into(), stdout, stderr];
            keeper()?.fork_worker(&theirs.each_ref().map(AsFd::as_fd))?;
            drop(theirs);
            Channel(&events).send(&(&setup, scratch, Packed::of(variables)))?;
            Ok((events, test, Arc::new(notes), pipes))
        };
        let (events, test, notes, pipes) = fork().map_err(&failed)?;
        let (listener, pid) = take_over(&events, failed)?;
        Ok((Self { pid, setup, listener, events, test, notes }, pipes))
    }

    /// A new worker makes one trapped call, to prove that the guard can examine it.
    pub fn await_proof(&self, guard: &mut Guard) -> Result<(), Error> {
        while guard.step([Some(self.events.as_fd())], None).map_err(worker_is_lost)? == [false] {}
        let is_guarded: bool = Channel(&self.events).receive().map_err(worker_is_lost)?;
        if is_guarded { Ok(()) } else { Err(Error::Unavailable(Memory::DENIED.to_owned())) }
    }
}

/// Its processes are orphans now, and only ending the run is sure to end them.
pub(crate) fn worker_is_lost(cause: io::Error) -> Error {
    let fault = format!("a worker of the fork server has died or cannot be reached: {cause}");
    let Some(keeper) = KEEPER.get() else { return Trouble::new(fault).into() };
    let first_fault = keeper.fault.get_or_init(|| Trouble::new(fault));
    keeper.abort();
    first_fault.clone().into()
}
