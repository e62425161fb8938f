//! A confined process that forks one test after another, and reaps all that each leaves.

use std::ffi::OsString;
use std::fs::File;
use std::io;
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
use super::ending::Ending;
use super::{Packed, hand_over};
use crate::backend::body::{TestContext, prepare_for_bodies, run_body};
use crate::backend::interface::{Changes, apply};
use crate::backend::linux::guard::{Filter, confine_guarded};
use crate::model::{Entry, Relay};
use crate::sys::{Forked, LaterConstructors, enter_unseen};
use crate::wire::{Channel, Trouble, is_under_kernel_guard};

/// What is fixed for a worker's life, beside its area.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Where its jobs start. Paths travel as strings, since serde refuses a `PathBuf` that is not UTF-8.
    pub folder: OsString,
    /// The real folders that grants open.
    pub opened: Vec<OsString>,
    pub filter: Filter,
    pub relay: Relay,
    pub keeps_input: bool,
    /// The inherited descriptors that the command line names.
    pub named: Vec<RawFd>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub entry: Entry,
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

/// What is the same for each job that a worker starts.
struct Shared {
    folder: PathBuf,
    /// A job joins it, and so has the terminal and its signals as a plain test does.
    job_group: Option<Pid>,
    events: RawFd,
    ending: Ending,
    constructors: LaterConstructors,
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
    hand_over(&mut events, || confine_guarded(&writable, setup.filter))?;
    // If the supervisor cannot answer this probe, it sends no job.
    events.send(&is_under_kernel_guard())?;
    let (folder, notes) = (PathBuf::from(setup.folder), Some(&*Box::leak(Box::new(notes.into()))));
    let constructors = prepare_for_bodies(TestContext { workspace: folder.clone(), notes });
    let ending = Ending::new(test.into())?;
    let shared = Shared { folder, job_group, events: events.0.as_raw_fd(), ending, constructors };
    loop {
        match start(worker, events.receive()?, &shared) {
            Ok(pid) => report_on(pid, &mut events)?,
            Err(trouble) => events.send(&WorkerEvent::NotStarted(trouble))?,
        }
    }
}

fn start(
    worker: &Forked,
    Start { entry, changes }: Start,
    &Shared { ref folder, job_group, events, ref ending, constructors }: &Shared,
) -> Result<i32, Trouble> {
    // The folder may have been made anew since the last job.
    enter_unseen(folder)
        .map_err(|error| Trouble::new(format!("cannot enter {}: {error}", folder.display())))?;
    match entry {
        Entry::Body(body) => {
            let changes = &changes[..];
            let forked = worker.fork_into(job_group, |fork| {
                leave_worker(fork, events, changes);
                run_body(body, constructors, |end, _| ending.report_and_wait(end))
            });
            forked.map_err(|error| Trouble::new(format!("cannot fork: {error}")))
        }
        Entry::Program(words) => {
            let mut program = Command::new(&words[0]);
            apply(&changes, program.args(&words[1..]));
            if let Some(group) = job_group {
                program.process_group(group.as_raw_nonzero().get());
            }
            let spawned = worker.spawn(&mut program);
            spawned.map_err(|error| Trouble::new(format!("cannot run {:?}: {error}", words[0])))
        }
    }
}

/// It uses the token up, since the constructors and the body may start threads.
fn leave_worker(fork: Forked, events: RawFd, mut changes: &[(OsString, Option<OsString>)]) {
    fork.close(events);
    while let [(name, value), rest @ ..] = changes {
        fork.set_variable(name, value.as_deref());
        changes = rest;
    }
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
