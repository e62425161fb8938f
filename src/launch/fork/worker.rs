//! A confined process that forks one test after another, and reaps all that each leaves.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, setpgid, wait};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use serde::{Deserialize, Serialize};

use super::{Confinement, Keeper, hand_over, take_over};
use crate::launch::run_body;
use crate::policy::Variables;
use crate::sys::{self, Listener};
use crate::wire::{Channel, Entry, Finished, Relay, is_under_kernel_guard};

#[derive(Serialize, Deserialize)]
struct Setup {
    writable: Vec<PathBuf>,
    variables: Variables,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerEvent {
    /// A process with this id waits for its [`Start`].
    Forked(i32),
    /// The test's process has ended, with this wait status.
    Exited {
        status: i32,
        has_survivors: bool,
    },
    /// The survivors have ended too.
    Empty,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub entry: Entry,
    pub relay: Relay,
    pub folder: PathBuf,
    pub variables: Vec<(OsString, Option<OsString>)>,
}

/// The supervisor's ends. Dropping them retires the worker.
pub(crate) struct Worker {
    pub pid: i32,
    pub listener: Listener,
    pub events: UnixStream,
    /// To the test's process.
    pub test: UnixStream,
    pub output: [PipeReader; 2],
}

impl Worker {
    /// The inner error says why this machine has no kernel guard.
    pub fn start(
        keeper: &Keeper,
        writable: Vec<PathBuf>,
        variables: Variables,
    ) -> io::Result<Result<Self, String>> {
        let ((events, their_events), (test, their_test)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        keeper.fork_worker(&[
            their_events.as_fd(),
            their_test.as_fd(),
            their_stdout.as_fd(),
            their_stderr.as_fd(),
        ])?;
        drop((their_events, their_test, their_stdout, their_stderr));
        let mut events = Channel(events);
        events.send(&Setup { writable, variables })?;
        let output = [stdout, stderr];
        output.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        let pid = events.receive()?;
        Ok(take_over(&mut events)?.map(|listener| Self {
            pid,
            listener,
            events: events.0,
            test,
            output,
        }))
    }
}

pub(super) fn work(
    [events, test, stdout, stderr]: [OwnedFd; 4],
    job_group: Pid,
    confinement: Confinement,
) -> ! {
    let mut events = Channel(UnixStream::from(events));
    let worked = (|| {
        dup2_stdout(&stdout)?;
        dup2_stderr(&stderr)?;
        drop((stdout, stderr));
        // No rule covers what is open already, so nothing may be.
        sys::close_other_descriptors(&mut [events.0.as_raw_fd(), test.as_raw_fd()])?;
        let null = File::open("/dev/null")?;
        set_child_subreaper(Some(getpid()))?;
        let Setup { writable, variables } = events.receive()?;
        variables.iter().for_each(|(name, value)| sys::set_variable(name, Some(value)));
        events.send(&getpid().as_raw_nonzero().get())?;
        if !hand_over(&mut events, (confinement.guarded)(&writable), confinement.handover_flags)? {
            return Ok(None);
        }
        if !is_under_kernel_guard() {
            return Err(io::Error::other("the supervisor cannot see this process's system calls"));
        }
        fork_tests(&mut events).map(|()| Some(null))
    })();
    match worked {
        Ok(Some(null)) => {
            drop(events);
            be_test(Channel(test.into()), null, job_group)
        }
        Ok(None) => {}
        Err(error) => drop(events.send(&WorkerEvent::Failed(error.to_string()))),
    }
    sys::exit_at_once(0)
}

/// Returns in each new test process. Each is forked ahead, while the last one's verdict is made.
fn fork_tests(events: &mut Channel<UnixStream>) -> io::Result<()> {
    while let Some(test) = sys::fork()? {
        events.send(&WorkerEvent::Forked(test.as_raw_nonzero().get()))?;
        let status = loop {
            if let Some((_, status)) =
                retry_on_intr(|| wait(WaitOptions::empty()))?.filter(|&(pid, _)| pid == test)
            {
                break status.as_raw();
            }
        };
        let has_survivors = !matches!(wait(WaitOptions::NOHANG), Err(Errno::CHILD));
        events.send(&WorkerEvent::Exited { status, has_survivors })?;
        if has_survivors {
            while retry_on_intr(|| wait(WaitOptions::empty())).is_ok() {}
            events.send(&WorkerEvent::Empty)?;
            // The supervisor must not take the next process for one of them.
            events.receive::<()>()?;
        }
    }
    Ok(())
}

fn be_test(mut supervisor: Channel<UnixStream>, null: File, job_group: Pid) {
    // Back with the terminal and its signals, as a plain test is.
    let _ = setpgid(None, Some(job_group));
    let Ok(Start { entry, relay, folder, variables }) = supervisor.receive() else { return };
    variables.iter().for_each(|(name, value)| sys::set_variable(name, value.as_deref()));
    let prepared = (|| {
        if !matches!(entry, Entry::Program { in_foreground: true, .. }) {
            dup2_stdin(&null)?;
        }
        if relay == Relay::Held {
            dup2_stderr(io::stdout())?;
        }
        std::env::set_current_dir(&folder)
    })();
    drop(null);
    let reason = match (prepared, entry) {
        (Err(error), _) => format!("cannot enter {}: {error}", folder.display()),
        (Ok(()), Entry::Function(body)) => run_body(body, supervisor),
        (Ok(()), Entry::Program { command, .. }) => {
            format!(
                "cannot run {:?}: {}",
                command[0],
                Command::new(&command[0]).args(&command[1..]).exec()
            )
        }
    };
    let _ = supervisor.send(&Finished { outcome: Err(reason), waits: false });
}
