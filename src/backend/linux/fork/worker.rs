//! A worker as the supervisor holds it, and what the two tell each other.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Keeper, Packed, take_over};
use crate::config::Variables;
use crate::sys::Listener;
use crate::wire::{Channel, Entry, Relay};

/// What is fixed for a worker's life, beside its area.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The real folders that grants open.
    pub opened: Vec<OsString>,
    pub relay: Relay,
    pub keeps_input: bool,
    /// The inherited descriptors that the command line names.
    pub named: Vec<RawFd>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerEvent {
    /// Both walls are proved, and it waits for a [`Start`].
    Ready,
    Unfit(String),
    /// The id of the test's process, or why there is none.
    Started(Result<i32, String>),
    /// The test's process has ended, with this wait status.
    Exited {
        status: i32,
        has_survivors: bool,
    },
    /// The survivors have ended too.
    Empty,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub entry: Entry,
    /// Paths travel as strings, since serde refuses a `PathBuf` that is not UTF-8.
    pub folder: OsString,
    pub variables: Vec<(OsString, Option<OsString>)>,
}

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
    /// Its output and, unless that takes both, its error output.
    pub output: [Option<PipeReader>; 2],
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
    pub fn fork(keeper: &Keeper) -> io::Result<Self> {
        let ((events, their_events), (test, their_test)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let (notes, their_notes) = io::pipe()?;
        rustix::io::ioctl_fionbio(&their_notes, true)?;
        keeper.fork_worker(&[
            their_events.as_fd(),
            their_test.as_fd(),
            their_notes.as_fd(),
            their_stdout.as_fd(),
            their_stderr.as_fd(),
        ])?;
        Ok(Self { events, test, notes, output: [stdout, stderr] })
    }

    /// The inner error says why this machine has no kernel guard.
    pub fn confine(
        self,
        setup: Setup,
        scratch: Vec<OsString>,
        variables: &Variables,
    ) -> io::Result<Result<Worker, String>> {
        let (mut events, test) = (Channel(self.events), self.test);
        events.send(&(&setup, scratch, Packed::of(variables)))?;
        self.output.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        let [stdout, stderr] = self.output;
        let output = [Some(stdout), (!setup.relay.is_joined()).then_some(stderr)];
        let pid = events.receive()?;
        Ok(take_over(&mut events)?.map(|listener| Worker {
            pid,
            setup,
            listener,
            events: events.0,
            test,
            notes: Arc::new(self.notes),
            output,
        }))
    }
}
