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

use super::descriptors::disarm;
use super::{Confinement, Packed, Setup, Start, WorkerEvent, hand_over};
use crate::backend::{Given, PreparedBody};
use crate::sys::{self, Forked, SingleThreaded};
use crate::wire::{Channel, Entry, is_under_kernel_guard};

/// On any error it exits, which the supervisor notices.
pub(super) fn work(
    forked: &Forked,
    [events, test, notes, stdout, stderr]: [OwnedFd; 5],
    job_group: Option<Pid>,
    confinement: Confinement,
) -> ! {
    let mut events = Channel(UnixStream::from(events));
    let _ = (|| -> io::Result<()> {
        let (Setup { opened, relay, keeps_input, named }, scratch, variables): (
            _,
            Vec<OsString>,
            Packed,
        ) = events.receive()?;
        dup2_stdout(&stdout)?;
        dup2_stderr(if relay.is_joined() { &stdout } else { &stderr })?;
        if !keeps_input {
            dup2_stdin(File::open("/dev/null")?)?;
        }
        drop((stdout, stderr));
        // No rule covers what is open already, so nothing else may be.
        let own = [events.0.as_raw_fd(), test.as_raw_fd(), notes.as_raw_fd()];
        forked.close_other_descriptors(&mut [&own[..], &named].concat())?;
        if keeps_input || !named.is_empty() {
            disarm(forked, &named)?;
        }
        let heritage = Heritage {
            events: events.0.as_raw_fd(),
            test: test.into(),
            notes: Box::leak(Box::new(notes.into())),
            job_group,
        };
        set_child_subreaper(Some(getpid()))?;
        variables.set(forked);
        events.send(&getpid().as_raw_nonzero().get())?;
        let writable: Vec<_> = opened.into_iter().chain(scratch).map(PathBuf::from).collect();
        if !hand_over(&mut events, (confinement.guarded)(&writable), confinement.handover_flags)? {
            return Ok(());
        }
        if !is_under_kernel_guard() {
            return events.send(&WorkerEvent::Unfit(sys::Memory::DENIED.to_owned()));
        }
        events.send(&WorkerEvent::Ready)?;
        loop {
            let started = start(forked, events.receive()?, &heritage);
            events.send(&WorkerEvent::Started(started.clone()))?;
            if let Ok(pid) = started {
                reap(pid, &mut events)?;
            }
        }
    })();
    sys::exit_at_once(0)
}

/// What each fork gets from the worker.
struct Heritage {
    events: RawFd,
    test: UnixStream,
    notes: &'static PipeWriter,
    job_group: Option<Pid>,
}

/// The new process is back with the terminal and its signals, as a plain test is.
fn start(
    alone: &SingleThreaded,
    Start { entry, folder, variables }: Start,
    heritage: &Heritage,
) -> Result<i32, String> {
    let Heritage { events, ref test, notes, job_group } = *heritage;
    let folder = PathBuf::from(folder);
    std::env::set_current_dir(&folder)
        .map_err(|error| format!("cannot enter {}: {error}", folder.display()))?;
    match entry {
        Entry::Function(body) => {
            let given = Given { workspace: folder, notes: Some(notes) };
            let body = PreparedBody::new(body, given);
            let forked = alone.fork_into(job_group, |test_process| {
                let _ = test_process.close(events);
                for (name, value) in &variables {
                    test_process.set_variable(name, value.as_deref());
                }
                body.run(&mut { test })
            });
            forked.map_err(|error| format!("cannot fork: {error}"))
        }
        Entry::Program { command, .. } => {
            let mut program = Command::new(&command[0]);
            program.args(&command[1..]);
            if let Some(group) = job_group {
                program.process_group(group.as_raw_nonzero().get());
            }
            for (name, value) in variables {
                match value {
                    Some(value) => program.env(name, value),
                    None => program.env_remove(name),
                };
            }
            program
                .spawn()
                .map(|child| child.id() as i32)
                .map_err(|error| format!("cannot run {:?}: {error}", command[0]))
        }
    }
}

fn reap(test: i32, events: &mut Channel<UnixStream>) -> io::Result<()> {
    let status = loop {
        if let Some((_, status)) = retry_on_intr(|| wait(WaitOptions::empty()))?
            .filter(|(pid, _)| pid.as_raw_nonzero().get() == test)
        {
            break status.as_raw();
        }
    };
    let has_survivors = !matches!(wait(WaitOptions::NOHANG), Err(Errno::CHILD));
    events.send(&WorkerEvent::Exited { status, has_survivors })?;
    if has_survivors {
        while retry_on_intr(|| wait(WaitOptions::empty())).is_ok() {}
        events.send(&WorkerEvent::Empty)?;
    }
    Ok(())
}
