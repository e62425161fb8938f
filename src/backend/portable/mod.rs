//! The backend for machines without the kernel's help: a process, an environment and a scratch area
//! of the test's own, and sinks that clients are told about. It blocks nothing.

mod door;
mod piped;

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

pub(crate) use door::run_body_if_given;
use door::{Admission, Guest};
use piped::Piped;

use super::interface::{Backend, Enclosure, Error, Event, GRACE, Launch, Processes, apply};
use crate::model::{Entry, Kind, Relay};
use crate::wire::{DOOR_VARIABLE, Finished};

const TICK: Duration = Duration::from_millis(1);

const PROXY_VARIABLES: [&str; 6] =
    ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

pub(super) struct Portable;

impl Backend for Portable {
    fn prepare<'a>(&'a mut self, launch: &'a Launch) -> Result<Box<dyn Processes + 'a>, Error> {
        let Launch { job, site, .. } = launch;
        let (sender, finished) = mpsc::channel();
        let (words, body) = match &job.entry {
            Entry::Program(words) => (words.clone(), None),
            Entry::Body(body) => {
                (vec![site.executable.clone().into()], Some((body.clone(), sender)))
            }
        };
        let admission =
            Admission::new(Guest { serve: launch.serve.clone(), body }, &site.executable)?;
        Ok(Box::new(Spawned {
            launch,
            words,
            admission,
            finished,
            child: None,
            piped: None,
            stage: Stage::New,
        }))
    }
}

struct Spawned<'a> {
    launch: &'a Launch<'a>,
    words: Vec<OsString>,
    admission: Admission,
    finished: Receiver<Finished>,
    child: Option<Child>,
    piped: Option<Piped>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    New,
    Running,
    /// By this time the process has given its other threads their grace.
    Settling(Instant),
    Exited,
    Killed,
}

impl Spawned<'_> {
    fn command(&self) -> Result<Command, Error> {
        let Launch { job, site, variables, sinks, .. } = self.launch;
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear();
        command.envs(site.variables.iter().chain(*variables).map(|(name, value)| (name, value)));
        if let Enclosure::Area { folder, .. } = &self.launch.enclosure {
            let trusted = self.launch.host.fill_trust_file();
            trusted.map_err(Error::io("cannot make the certificate authority"))?;
            let proxy = sinks.http_addr().map_err(Error::io("a sink cannot listen"))?;
            command
                .envs(PROXY_VARIABLES.map(|name| (name, format!("http://{proxy}"))))
                .envs(["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1")))
                .current_dir(folder);
        }
        apply(&self.launch.changes, &mut command);
        command.env(DOOR_VARIABLE, self.admission.0.to_string());
        if matches!(job.kind, Kind::Test { .. } | Kind::Trial { .. }) {
            command.stdin(Stdio::null());
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        }
        Ok(command)
    }

    /// What a sealed process leaves running is its own business, but may hold the pipes open.
    fn is_seal(&self) -> bool {
        matches!(self.launch.job.kind, Kind::Seal)
    }

    fn look(&mut self) -> io::Result<Option<Event>> {
        let is_seal = self.is_seal();
        let Some(child) = &mut self.child else { return Ok(Some(Event::AllGone)) };
        let status = child.try_wait()?;
        // Asked second, so that it holds whatever the process said before that exit.
        let finished =
            if matches!(self.stage, Stage::New) { None } else { self.finished.try_recv().ok() };
        let (stage, event) = match (self.stage, finished, status) {
            (Stage::New, ..) => (Stage::Running, Event::Started),
            (Stage::Running, Some(finished), _) if finished.waits => {
                (Stage::Settling(Instant::now() + 2 * GRACE), Event::BodyEnded(finished))
            }
            (stage, Some(finished), _) => (stage, Event::BodyEnded(finished)),
            (Stage::Running | Stage::Settling(_), _, Some(status)) => {
                (Stage::Exited, Event::Exited(status))
            }
            (Stage::Settling(end), ..) if Instant::now() >= end => (Stage::Running, Event::Settled),
            (Stage::Exited, ..)
                if self.piped.as_ref().is_none_or(Piped::has_ended)
                    && (is_seal || !end_group(child, false)) =>
            {
                (Stage::Exited, Event::AllGone)
            }
            (Stage::Killed, ..) => (Stage::Killed, Event::AllGone),
            _ => return Ok(None),
        };
        self.stage = stage;
        Ok(Some(event))
    }

    fn cannot_run(&self, cause: io::Error) -> Error {
        Error::Program(self.words[0].clone(), cause)
    }
}

impl Processes for Spawned<'_> {
    fn start(&mut self) -> Result<(), Error> {
        let (mut command, Launch { job, output, .. }) = (self.command()?, self.launch);
        if job.relay != Relay::Direct {
            let piped = Piped::attach(&mut command, job.relay, output);
            self.piped = Some(piped.map_err(|cause| self.cannot_run(cause))?);
        }
        self.child = Some(command.spawn().map_err(|cause| self.cannot_run(cause))?);
        Ok(())
    }

    fn next_event(&mut self, deadline: Option<Instant>) -> Result<Option<Event>, Error> {
        loop {
            let event = self.look().map_err(|cause| self.cannot_run(cause))?;
            if event.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(event);
            }
            match (&mut self.child, &self.launch.job.entry, self.stage, deadline) {
                // Nothing but its exit can come.
                (Some(child), Entry::Program(_), Stage::Running, None) => drop(child.wait()),
                (.., Stage::Exited, _) => thread::sleep(TICK / 4),
                _ => thread::sleep(TICK),
            }
        }
    }

    fn survivors(&self) -> Vec<String> {
        if self.is_seal() { Vec::new() } else { vec!["a process".to_owned()] }
    }

    fn kill(&mut self) {
        if let (false, Some(child)) = (self.is_seal(), &mut self.child) {
            end_group(child, true);
            let _ = child.kill().and_then(|()| child.wait());
        }
        self.stage = Stage::Killed;
    }
}

/// Says whether the child's process group still has members, and if `kills`, ends them.
#[cfg(unix)]
fn end_group(child: &Child, kills: bool) -> bool {
    use rustix::process::{
        Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid,
    };
    let group = Pid::from_child(child);
    if kills {
        return kill_process_group(group, Signal::KILL).is_ok();
    }
    // Where the supervisor inherits orphans, those that have ended wait here.
    while let Ok(Some(_)) = waitpgid(group, WaitOptions::NOHANG) {}
    test_kill_process_group(group).is_ok()
}

#[cfg(not(unix))]
fn end_group(_: &Child, _: bool) -> bool {
    false
}
