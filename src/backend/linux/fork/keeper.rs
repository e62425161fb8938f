//! The fork server.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getrlimit, kill_process,
    set_child_subreaper, setpgid, setrlimit, wait, waitpid,
};
use rustix::stdio::{dup2_stderr, dup2_stdout};

use super::work::work;
use super::{
    Packed, Pipes, hand_over, output_pipes, receive_descriptors, send_descriptors, take_over,
};
use crate::backend::interface::Error;
use crate::backend::linux::guard::confine_sealed;
use crate::config::Variables;
use crate::model::Relay;
use crate::report::complain;
use crate::scratch::RunFolder;
use crate::sys::{self, ChildSignals, Listener, Memory, SingleThreaded, procfs};
use crate::wire::{Channel, Trouble};

/// A supervisor has one, since it takes over the whole process's children.
pub(crate) static KEEPER: OnceLock<Keeper> = OnceLock::new();

pub(crate) fn keeper() -> io::Result<&'static Keeper> {
    KEEPER.get().ok_or_else(|| io::Error::other("the fork server has not been started"))
}

pub(crate) fn keeper_is_lost(cause: io::Error) -> Error {
    // The audit comes next, and nothing may write behind its back.
    end_children_but_wardens();
    Error::Io("the fork server has died or cannot be reached", cause)
}

/// Which process has returned from [`Keeper::start`].
pub(crate) enum Side {
    Supervisor(Option<SealedProcess>),
    /// Confined, released by the supervisor, and ready to run the program.
    Sealed,
}

pub(crate) struct Keeper {
    pub pid: i32,
    socket: UnixStream,
    /// Why the run had to be ended from within.
    pub fault: OnceLock<Trouble>,
}

/// Waits, before any of the program has run, to be released.
pub(crate) struct SealedProcess(Channel<UnixStream>);

impl SealedProcess {
    /// With the process's id. If this machine cannot seal, the process ends.
    pub fn listener(&mut self) -> Result<(Listener, i32), Error> {
        let (listener, pid) = take_over(&self.0.0, keeper_is_lost)?;
        let denied = |error| Error::Unavailable(format!("{}: {error}", Memory::DENIED));
        Memory(pid).try_fork().map(|()| (listener, pid)).map_err(denied)
    }

    /// Gives the pipes to read, unless the process keeps its streams. It was forked before its
    /// grants were known, so they can only be sent now.
    pub fn release(&mut self, variables: &Variables, relay: Relay) -> io::Result<Option<Pipes>> {
        // Receiving descriptors is a trapped call, which most runs are spared.
        self.0.send(&(Packed::of(variables), relay != Relay::Direct))?;
        if relay == Relay::Direct {
            return Ok(None);
        }
        let (pipes, theirs) = output_pipes(relay)?;
        send_descriptors(&self.0.0, &theirs.each_ref().map(AsFd::as_fd), 0).map(|()| Some(pipes))
    }
}

impl Keeper {
    /// Fails unless the process has one thread. Every fork sees `environment` alone.
    pub fn start(environment: &Variables, folder: &RunFolder, seals: bool) -> io::Result<Side> {
        let alone = SingleThreaded::check().map_err(io::Error::other)?;
        // Read here, since a worker could not open a file while the supervisor waits for its fork.
        sys::arguments();
        set_child_subreaper(Some(getpid()))?;
        let (socket, supervisor) = UnixStream::pair()?;
        let (sealed_ours, sealed_theirs) = seals.then(UnixStream::pair).transpose()?.unzip();
        if let Some(pid) = alone.fork()? {
            KEEPER.get_or_init(|| Self {
                pid: pid.as_raw_nonzero().get(),
                socket,
                fault: OnceLock::new(),
            });
            sys::ignore_broken_pipes();
            // It holds sockets for every test at once. The tests keep the limit that they were given.
            let limit = getrlimit(Resource::Nofile);
            let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
            return Ok(Side::Supervisor(sealed_ours.map(|socket| SealedProcess(Channel(socket)))));
        }
        drop((socket, sealed_ours));
        match keep(&alone, supervisor, sealed_theirs, environment) {
            Ok(Some(socket)) => match enter_seal(&alone, Channel(socket)) {
                Ok(()) => Ok(Side::Sealed),
                Err(_) => sys::exit_at_once(2),
            },
            ended => {
                if let Err(error) = ended {
                    complain(format_args!("the fork server failed: {error}"));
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
        self.abort();
        // While it reaps. It then has to remove only what a dying process wrote last.
        folder.remove();
        // Not before, since two that remove one folder hold each other up.
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        let _ =
            rustix::io::retry_on_intr(|| waitpid(Pid::from_raw(self.pid), WaitOptions::empty()));
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Returns in the sealed process, with its socket, and in the keeper once the supervisor has gone.
fn keep(
    alone: &SingleThreaded,
    supervisor: UnixStream,
    sealed: Option<UnixStream>,
    environment: &Variables,
) -> io::Result<Option<UnixStream>> {
    set_child_subreaper(Some(getpid()))?;
    alone.erase_environment()?;
    environment.iter().for_each(|(name, value)| alone.set_variable(name, Some(value)));
    let signals = ChildSignals::new()?;
    let mut sealed_pid = None;
    if let Some(socket) = sealed {
        match alone.fork()? {
            Some(pid) => sealed_pid = Some(pid),
            None => return Ok(Some(socket)),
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
                    let _ = work(&forked, descriptors, job_group);
                    sys::exit_at_once(0)
                });
            }
            Ok(Err(_abort)) => match sealed_pid {
                Some(pid) => drop(kill_process(pid, Signal::KILL)),
                None => end_children(),
            },
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {}
            Err(_) => return Ok(None),
        }
    }
}

fn enter_seal(alone: &SingleThreaded, mut supervisor: Channel<UnixStream>) -> io::Result<()> {
    hand_over(&mut supervisor, confine_sealed)?;
    let (variables, is_relayed): (Packed, bool) = supervisor.receive()?;
    variables.set(alone);
    let redirect = || -> io::Result<()> {
        let pipes = <[_; 2]>::try_from(receive_descriptors(&supervisor.0)?);
        let [stdout, stderr] = pipes.map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(dup2_stdout(stdout).and_then(|()| dup2_stderr(stderr))?)
    };
    let redirected = if is_relayed { redirect() } else { Ok(()) };
    redirected.inspect_err(|error| complain(format_args!("cannot redirect the output: {error}")))
}

/// Kills and reaps every descendant of this process, which as a subreaper inherits the orphans.
fn end_children() {
    end_children_unless(|_| false);
}

/// The name of a process that watches over a private database server.
pub(crate) const WARDEN_NAME: &CStr = c"dry-test warden";

/// For the supervisor. Other processes of the run may still need a warden's server.
pub(crate) fn end_children_but_wardens() {
    end_children_unless(|child| {
        procfs::status(child).is_some_and(|it| it.name.as_bytes() == WARDEN_NAME.to_bytes())
    });
}

fn end_children_unless(is_spared: fn(i32) -> bool) {
    while wait(WaitOptions::NOHANG).is_ok() {
        let children = procfs::children(getpid().as_raw_nonzero().get());
        let (spared, others): (Vec<_>, _) = children.into_iter().partition(|&it| is_spared(it));
        if others.is_empty() && !spared.is_empty() {
            return;
        }
        let killed: Vec<_> = others
            .into_iter()
            .filter_map(Pid::from_raw)
            .filter(|&child| kill_process(child, Signal::KILL).is_ok())
            .collect();
        for child in killed {
            let _ = waitpid(Some(child), WaitOptions::empty());
        }
    }
}
