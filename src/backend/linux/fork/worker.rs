//! A worker as the supervisor holds it.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::keeper::{KEEPER, keeper};
use super::work::Setup;
use super::{HandoverError, Packed, Pipes, reading_ends, take_over};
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

/// A worker that has been asked for, and waits to be told its area.
pub(crate) struct NewWorker {
    events: UnixStream,
    test: UnixStream,
    notes: PipeReader,
    output: [PipeReader; 2],
}

impl NewWorker {
    /// Does not wait for the fork.
    pub fn fork() -> io::Result<Self> {
        let ((events, their_events), (test, their_test)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let (notes, their_notes) = io::pipe()?;
        rustix::io::ioctl_fionbio(&their_notes, true)?;
        keeper()?.fork_worker(&[
            their_events.as_fd(),
            their_test.as_fd(),
            their_notes.as_fd(),
            their_stdout.as_fd(),
            their_stderr.as_fd(),
        ])?;
        Ok(Self { events, test, notes, output: [stdout, stderr] })
    }

    pub fn confine(
        self,
        setup: Setup,
        scratch: Vec<OsString>,
        variables: &Variables,
    ) -> Result<(Worker, Pipes), HandoverError> {
        let Self { events, test, notes, output } = self;
        Channel(&events).send(&(&setup, scratch, Packed::of(variables)))?;
        let pipes = reading_ends(output, setup.relay)?;
        let (listener, pid) = take_over(&events)?;
        Ok((Worker { pid, setup, listener, events, test, notes: Arc::new(notes) }, pipes))
    }
}
