//! A confined process that forks one test after another, and reaps all that each leaves.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, wait};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use serde::{Deserialize, Serialize};

use super::descriptors::disarm;
use super::ending::report_and_wait;
use super::{Packed, hand_over};
use crate::backend::body::{TestContext, run_body};
use crate::backend::interface::{Changes, apply};
use crate::backend::linux::guard::confine_guarded;
use crate::model::{Entry, Relay};
use crate::sys::Forked;
use crate::wire::{Channel, Trouble, is_under_kernel_guard};

/// What is fixed for a worker's life, beside its area.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The real folders that grants open.
    pub opened: Vec<OsString>,
    pub relay: Relay,
    pub keeps_input: bool,
    /// The inherited descriptors that the command line names.
    pub named: Vec<RawFd>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub entry: Entry,
    /// Paths travel as strings, since serde refuses a `PathBuf` that is not UTF-8.
    pub folder: OsString,
    pub changes: Changes,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerEvent {
    /// With the id of the job's first process.
    Started(i32),
    NotStarted(Trouble),
    /// That process has ended, with this wait status.
    Exited {
        status: i32,
        has_survivors: bool,
    },
    /// The survivors have ended too.
    AllGone,
}

/// The worker's own ends of its connections, which each fork inherits.
struct Connections {
    events: Channel<UnixStream>,
    test: UnixStream,
    notes: &'static PipeWriter,
}

/// It ends only with an error, on which the worker exits and the supervisor notices that.
pub(super) fn work(
    worker: &Forked,
    [events, test, notes, stdout, stderr]: [OwnedFd; 5],
    job_group: Option<Pid>,
) -> io::Result<()> {
    let own = [&events, &test, &notes].map(AsRawFd::as_raw_fd);
    let mut events = Channel(UnixStream::from(events));
    let (setup, scratch, variables): (Setup, Vec<OsString>, Packed) = events.receive()?;
    dup2_stdout(&stdout)?;
    dup2_stderr(&stderr)?;
    if !setup.keeps_input {
        dup2_stdin(File::open("/dev/null")?)?;
    }
    drop((stdout, stderr));
    // No rule covers what is open already, so nothing else may be.
    worker.close_other_descriptors(&mut [&own[..], &setup.named].concat())?;
    if setup.keeps_input || !setup.named.is_empty() {
        disarm(worker, &setup.named)?;
    }
    set_child_subreaper(Some(getpid()))?;
    variables.set(worker);
    let writable: Vec<_> = setup.opened.into_iter().chain(scratch).map(PathBuf::from).collect();
    hand_over(&mut events, || confine_guarded(&writable))?;
    // If the supervisor cannot answer this probe, it sends no job.
    events.send(&is_under_kernel_guard())?;
    let notes = Box::leak(Box::new(notes.into()));
    let mut connections = Connections { events, test: test.into(), notes };
    loop {
        match start(worker, connections.events.receive()?, &connections, job_group) {
            Ok(pid) => report_on(pid, &mut connections.events)?,
            Err(trouble) => connections.events.send(&WorkerEvent::NotStarted(trouble))?,
        }
    }
}

/// The new process joins `job_group`, so it has the terminal and its signals as a plain test does.
fn start(
    worker: &Forked,
    Start { entry, folder, changes }: Start,
    &Connections { ref events, ref test, notes }: &Connections,
    job_group: Option<Pid>,
) -> Result<i32, Trouble> {
    let folder = PathBuf::from(folder);
    std::env::set_current_dir(&folder)
        .map_err(|error| Trouble::new(format!("cannot enter {}: {error}", folder.display())))?;
    match entry {
        Entry::Body(body) => {
            let context = TestContext { workspace: folder, notes: Some(notes) };
            let forked = worker.fork_into(job_group, |fork| {
                leave_worker(fork, events.0.as_raw_fd(), &changes);
                run_body(body, context, |end, _| report_and_wait(test, end))
            });
            forked.map_err(|error| Trouble::new(format!("cannot fork: {error}")))
        }
        Entry::Program(words) => {
            let mut program = Command::new(&words[0]);
            apply(&changes, program.args(&words[1..]));
            if let Some(group) = job_group {
                program.process_group(group.as_raw_nonzero().get());
            }
            let spawned = program.spawn().map(|child| child.id() as i32);
            spawned.map_err(|error| Trouble::new(format!("cannot run {:?}: {error}", words[0])))
        }
    }
}

/// It uses the token up, since the constructors and the body may start threads.
fn leave_worker(fork: Forked, events: RawFd, changes: &Changes) {
    let _ = fork.close(events);
    changes.iter().for_each(|(name, value)| fork.set_variable(name, value.as_deref()));
}

/// Reaps the job's processes until none is left.
fn report_on(first: i32, events: &mut Channel<UnixStream>) -> io::Result<()> {
    events.send(&WorkerEvent::Started(first))?;
    let status = loop {
        if let Some((_, status)) = retry_on_intr(|| wait(WaitOptions::empty()))?
            .filter(|(pid, _)| pid.as_raw_nonzero().get() == first)
        {
            break status.as_raw();
        }
    };
    let has_survivors = !matches!(wait(WaitOptions::NOHANG), Err(Errno::CHILD));
    events.send(&WorkerEvent::Exited { status, has_survivors })?;
    if has_survivors {
        while retry_on_intr(|| wait(WaitOptions::empty())).is_ok() {}
        events.send(&WorkerEvent::AllGone)?;
    }
    Ok(())
}
