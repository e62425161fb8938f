//! The fork server.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, setpgid, wait, waitpid,
};

use super::work::work;
use super::{Confinement, Packed, hand_over, receive_descriptors, send_descriptors, take_over};
use crate::config::Variables;
use crate::scratch::RunFolder;
use crate::sys::{self, ChildSignals, Listener, Memory, SingleThreaded, procfs};
use crate::wire::{Channel, Pipe};

/// Which process has returned from [`Keeper::start`].
pub(crate) enum Side {
    Supervisor(Keeper, Option<SealedProcess>),
    /// Confined, released by the supervisor, and ready to run the program.
    Sealed,
}

pub(crate) struct Keeper {
    pub pid: i32,
    socket: UnixStream,
}

/// Waits, before any of the program has run, to be released.
pub(crate) struct SealedProcess(Channel<UnixStream>);

impl SealedProcess {
    /// The inner error says why this machine cannot seal. The process then ends.
    pub fn listener(&mut self) -> io::Result<Result<(Listener, i32), String>> {
        let pid = self.0.receive()?;
        let listener = take_over(&mut self.0)?;
        Ok(listener.and_then(|listener| match Memory(pid).try_fork() {
            Ok(()) => Ok((listener, pid)),
            Err(error) => Err(format!("{}: {error}", Memory::DENIED)),
        }))
    }

    pub fn release(mut self, variables: &Variables) -> io::Result<()> {
        self.0.send(&Packed::of(variables))
    }
}

impl Keeper {
    /// Fails unless the process has one thread. Every fork sees `environment` alone.
    pub fn start(
        environment: &Variables,
        folder: &RunFolder,
        confinement: Confinement,
        seals: bool,
    ) -> io::Result<Side> {
        let alone = SingleThreaded::check().map_err(io::Error::other)?;
        // Read here, since a worker could not open a file while the supervisor waits for its fork.
        sys::arguments();
        set_child_subreaper(Some(getpid()))?;
        let (socket, supervisor) = UnixStream::pair()?;
        let (sealed_ours, sealed_theirs) = seals.then(UnixStream::pair).transpose()?.unzip();
        if let Some(pid) = alone.fork()? {
            let sealed = sealed_ours.map(|socket| SealedProcess(Channel(socket)));
            return Ok(Side::Supervisor(Self { pid: pid.as_raw_nonzero().get(), socket }, sealed));
        }
        drop((socket, sealed_ours));
        match keep(&alone, supervisor, sealed_theirs, environment, confinement) {
            Ok(Role::Sealed(socket)) => match enter_seal(&alone, Channel(socket), confinement) {
                Ok(true) => Ok(Side::Sealed),
                _ => sys::exit_at_once(2),
            },
            ended => {
                if let Err(error) = ended {
                    Pipe::Stderr.write_line(&format!("dry-test: the fork server failed: {error}"));
                }
                end_children();
                folder.remove();
                sys::exit_at_once(0)
            }
        }
    }

    pub(super) fn fork_worker(&self, descriptors: &[BorrowedFd]) -> io::Result<()> {
        send_descriptors(&self.socket, descriptors, 0)
    }

    /// Ends the sealed process and everything else.
    pub fn abort(&self) {
        let _ = send_descriptors(&self.socket, &[], 0);
    }

    /// Waits for the sealed process. By then every other process has been ended too.
    pub fn sealed_status(&self) -> io::Result<ExitStatus> {
        Channel(&self.socket).receive().map(ExitStatus::from_raw)
    }

    /// Has it end whatever still runs and remove the run's folder, and waits for that.
    pub fn stop(&self, folder: &RunFolder) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        // While it reaps. It then has to remove only what a dying process wrote last.
        folder.remove();
        let _ =
            rustix::io::retry_on_intr(|| waitpid(Pid::from_raw(self.pid), WaitOptions::empty()));
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

enum Role {
    Sealed(UnixStream),
    SupervisorHasGone,
}

fn keep(
    alone: &SingleThreaded,
    supervisor: UnixStream,
    sealed: Option<UnixStream>,
    environment: &Variables,
    confinement: Confinement,
) -> io::Result<Role> {
    set_child_subreaper(Some(getpid()))?;
    alone.erase_environment()?;
    environment.iter().for_each(|(name, value)| alone.set_variable(name, Some(value)));
    let signals = ChildSignals::new()?;
    let mut sealed_pid = None;
    if let Some(socket) = sealed {
        match alone.fork()? {
            Some(pid) => sealed_pid = Some(pid),
            None => return Ok(Role::Sealed(socket)),
        }
    }
    // Out of reach of what is sent to the whole job, so that it can clean up after that.
    // It stays in a group from outside the PID namespace, as the tests could not join that again.
    let job_group = Pid::from_raw(sys::group_of(0)?);
    if job_group.is_some() {
        setpgid(None, None)?;
    }
    sys::ignore_broken_pipes();
    loop {
        let mut watched =
            [PollFd::new(&supervisor, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        let is_asked = !watched[0].revents().is_empty();
        signals.clear();
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if sealed_pid.take_if(|sealed| *sealed == pid).is_some() {
                end_children();
                let _ = Channel(&supervisor).send(&status.as_raw());
            }
        }
        if !is_asked {
            continue;
        }
        match receive_descriptors(&supervisor).map(<[_; 5]>::try_from) {
            // If the fork fails, the supervisor finds the worker's socket closed.
            Ok(Ok(descriptors)) => {
                let _ = alone.fork_into(None, |forked| {
                    signals.unblock();
                    work(&forked, descriptors, job_group, confinement)
                });
            }
            Ok(Err(_abort)) => match sealed_pid {
                Some(pid) => drop(kill_process(pid, Signal::KILL)),
                None => end_children(),
            },
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {}
            Err(_) => return Ok(Role::SupervisorHasGone),
        }
    }
}

fn enter_seal(
    alone: &SingleThreaded,
    mut supervisor: Channel<UnixStream>,
    confinement: Confinement,
) -> io::Result<bool> {
    supervisor.send(&getpid().as_raw_nonzero().get())?;
    if !hand_over(&mut supervisor, (confinement.sealed)(), confinement.handover_flags)? {
        return Ok(false);
    }
    supervisor.receive::<Packed>()?.set(alone);
    Ok(true)
}

/// Kills and reaps every descendant of this process, which as a subreaper inherits the orphans.
pub(crate) fn end_children() {
    while wait(WaitOptions::NOHANG).is_ok() {
        let children = procfs::children(getpid().as_raw_nonzero().get());
        let killed: Vec<_> = children
            .into_iter()
            .filter_map(Pid::from_raw)
            .filter(|&child| kill_process(child, Signal::KILL).is_ok())
            .collect();
        for child in killed {
            let _ = waitpid(Some(child), WaitOptions::empty());
        }
    }
}
