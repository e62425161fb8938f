//! Answers one guarded job's system calls until it and all it started have ended.

use std::io::{self, PipeReader, Read};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process};

use super::host::Surroundings;
use crate::effect::{Action, Actor, Effect, Outcome};
use crate::guard::{Guard, Redirector, Scope};
use crate::launch::GRACE;
use crate::launch::fork::{NewWorker, Setup, Start, Worker, WorkerEvent};
use crate::supervisor::context;
use crate::supervisor::job::Launch;
use crate::supervisor::output::Output;
use crate::supervisor::portable::outcome_of;
use crate::supervisor::run::Run;
use crate::supervisor::session::Session;
use crate::sys::{self, Claim, procfs};
use crate::wire::{Channel, Entry, Finished, Pipe, take_notes};

/// A test that makes more calls may be many processes, and each is best answered on its own core.
const FEW_CALLS: u64 = 32;
const TICK: Duration = Duration::from_millis(1);

/// A worker, kept from one job to the next.
#[derive(Default)]
pub(in crate::supervisor) struct Slot {
    worker: Option<Worker>,
    forked_ahead: Option<NewWorker>,
    redirector: Redirector,
    buffer: Vec<u8>,
    /// Why this machine has no kernel guard.
    unavailable: Option<String>,
}

impl Slot {
    /// Lets the fork happen while the area is made. If that fails, the job tries again and says why.
    pub fn fork_ahead(&mut self, run: &Run) {
        self.forked_ahead = run.keeper.get().and_then(|keeper| NewWorker::fork(keeper).ok());
    }

    pub fn retire(&mut self) {
        self.worker = None;
    }

    /// The inner error says why this machine has no kernel guard. Nothing has run then.
    pub fn execute(
        &mut self,
        session: &Arc<Session>,
        launch: &Launch,
        output: &mut Output,
    ) -> Result<Result<Outcome, String>, String> {
        let (mut worker, is_new) = match self.take_worker(session, launch)? {
            Ok(worker) => worker,
            Err(reason) => return Ok(Err(self.unavailable.insert(reason).clone())),
        };
        let host =
            Surroundings { run: &session.run, sinks: &session.sinks, session: Some(session) };
        let scope = Scope::Guarded {
            folders: session.area.folders.clone(),
            allow_write: session.allow_write.clone(),
        };
        let (rules, witnesses) = (
            host.rules(session.granted.clone(), scope),
            (session.ledger.clone(), session.touches.clone()),
        );
        self.buffer.resize(1 << 16, 0);
        let is_function = matches!(launch.job.entry, Entry::Function(_));
        // Only through a grant can a test have a stranger call back, which takes a real listener.
        let is_alone = session.granted.connect.is_empty() && session.granted.write.is_empty();
        let http_address =
            (is_function && is_alone).then(|| self.redirector.address().ok()).flatten();
        let claim = (is_function && !is_new).then(Claim::new).flatten();
        let mut pipes = std::mem::take(&mut worker.output);
        let mut watch = Watch {
            guard: Guard::new(
                &worker.listener,
                &mut self.redirector,
                worker.pid,
                rules,
                &host,
                witnesses,
            ),
            worker: &worker,
            pipes: &mut pipes,
            session,
            launch,
            output,
            buffer: &mut self.buffer,
            http_address,
            claim,
            stage: Stage::Proving,
            deadline: None,
            said: None,
            status: None,
            timed_out: None,
            is_reusable: true,
        };
        let watched = watch.until_all_have_ended(is_new);
        let Watch { said, status, timed_out, is_reusable, guard, claim, .. } = watch;
        drop((guard, claim));
        match watched {
            Ok(Ok(())) => {}
            Ok(Err(reason)) => return Ok(Err(reason)),
            Err(error) => {
                // Its processes are orphans now, and only ending the run is sure to end them.
                let fault = session.run.fault.get_or_init(|| {
                    format!("a worker of the fork server has died or cannot be reached: {error}")
                });
                session.run.keeper.get().inspect(|keeper| keeper.abort());
                return Err(fault.clone());
            }
        }
        let status = status.unwrap_or_default();
        // After any other end, a message may be left half read or half written.
        if is_reusable && status.code().is_some() {
            self.worker = Some(Worker { output: pipes, ..worker });
        }
        timed_out
            .map_or_else(|| outcome_of(status, said), |limit| Ok(Outcome::TimedOut(limit)))
            .map(Ok)
    }

    /// Also says whether the worker is new.
    fn take_worker(
        &mut self,
        session: &Session,
        launch: &Launch,
    ) -> Result<Result<(Worker, bool), String>, String> {
        if let Some(reason) = &self.unavailable {
            return Ok(Err(reason.clone()));
        }
        // A granted file may be replaced, or get a journal beside it.
        let folder_of =
            |path: &PathBuf| path.ancestors().find(|folder| folder.is_dir()).map(Into::into);
        let opened = session.granted.write.iter().filter_map(folder_of).collect();
        let setup =
            Setup { opened, relay: launch.job.relay, keeps_input: is_in_foreground(launch) };
        if let Some(worker) = self.worker.take().filter(|worker| worker.setup == setup) {
            return Ok(Ok((worker, false)));
        }
        let run = &session.run;
        let scratch =
            [&session.area.root].into_iter().chain(&run.tooling.target_temp).cloned().collect();
        let keeper = run.keeper.get().ok_or("the fork server has not been started")?;
        let forked = self.forked_ahead.take().map_or_else(|| NewWorker::fork(keeper), Ok);
        let started =
            forked.and_then(|worker| worker.confine(setup, scratch, launch.area_variables));
        Ok(started
            .map_err(context("cannot start a worker of the fork server"))?
            .map(|worker| (worker, true)))
    }
}

fn has_lost_its_reader(pipe: Pipe) -> bool {
    let own = if pipe == Pipe::Stdout { rustix::stdio::stdout() } else { rustix::stdio::stderr() };
    let mut watched = [PollFd::from_borrowed_fd(own, PollFlags::empty())];
    poll(&mut watched, Some(&Default::default())) == Ok(1)
}

fn is_in_foreground(launch: &Launch) -> bool {
    matches!(launch.job.entry, Entry::Program { in_foreground: true, .. })
}

#[derive(Clone, Copy)]
enum Stage {
    /// The worker tries its walls, or starts the process.
    Proving,
    Running {
        pid: i32,
    },
    /// The body has returned, and its process waits while other threads finish what they began.
    Settling {
        pid: i32,
        until: Instant,
        quiet_since: Option<u64>,
    },
    /// The process has ended, and others live on.
    Lingering,
    Killing,
    Ended,
}

struct Watch<'a, 'o> {
    guard: Guard<'a>,
    worker: &'a Worker,
    pipes: &'a mut [Option<PipeReader>; 2],
    session: &'a Session,
    launch: &'a Launch<'a>,
    output: &'a mut Output<'o>,
    buffer: &'a mut [u8],
    http_address: Option<SocketAddr>,
    claim: Option<Claim>,
    stage: Stage,
    deadline: Option<Instant>,
    said: Option<Result<Outcome, String>>,
    status: Option<ExitStatus>,
    timed_out: Option<Duration>,
    is_reusable: bool,
}

impl Watch<'_, '_> {
    fn until_all_have_ended(&mut self, is_new: bool) -> io::Result<Result<(), String>> {
        let Worker { events, test, .. } = self.worker;
        if !is_new {
            self.start()?;
        }
        while !matches!(self.stage, Stage::Ended) {
            let limit =
                self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let [stdout, stderr] = self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
            let watched = [Some(events.as_fd()), Some(test.as_fd()), stdout, stderr];
            let [has_event, has_message, has_stdout, has_stderr] =
                self.guard.step(watched, limit)?;
            if self.guard.answered > FEW_CALLS {
                self.claim = None;
            }
            if has_stdout {
                self.relay(Pipe::Stdout);
            }
            if has_stderr {
                self.relay(Pipe::Stderr);
            }
            if has_event {
                if let Err(reason) = self.take_event(has_message)? {
                    return Ok(Err(reason));
                }
            } else if has_message {
                self.take_message()?;
            } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                self.pass_deadline()?;
            }
        }
        self.guard.drain_datagrams();
        while self.relay(Pipe::Stdout) {}
        while self.relay(Pipe::Stderr) {}
        Ok(Ok(()))
    }

    /// Says whether there was anything.
    fn relay(&mut self, pipe: Pipe) -> bool {
        let reader = &mut self.pipes[pipe as usize];
        let Some(Ok(length @ 1..)) = reader.as_mut().map(|reader| reader.read(self.buffer)) else {
            return false;
        };
        self.output.push(pipe, &self.buffer[..length]);
        // As in `dry-test run -- yes | head`: the program must learn that nobody reads.
        if is_in_foreground(self.launch) && has_lost_its_reader(pipe) {
            (*reader, self.is_reusable) = (None, false);
        }
        true
    }

    fn take_event(&mut self, has_message: bool) -> io::Result<Result<(), String>> {
        match Channel(&self.worker.events).receive()? {
            WorkerEvent::Unfit(reason) => return Ok(Err(reason)),
            WorkerEvent::Ready => self.start()?,
            WorkerEvent::Started(Err(reason)) => {
                (self.said, self.stage) = (Some(Err(reason)), Stage::Ended)
            }
            WorkerEvent::Started(Ok(pid)) => {
                if matches!(self.launch.job.entry, Entry::Function(_)) {
                    self.guard.set_test_process(pid);
                } else if is_in_foreground(self.launch) {
                    sys::forward_signals_to(Pid::from_raw(pid));
                }
                self.enter(Stage::Running { pid }, self.launch.job.spec.timeout);
            }
            WorkerEvent::Exited { status, has_returned, has_survivors } => {
                if has_returned {
                    self.said = Some(Ok(Outcome::Returned));
                }
                // Its last message may have come between two looks.
                if self.said.is_none()
                    && (has_message || rustix::io::ioctl_fionread(&self.worker.test)? > 0)
                {
                    self.take_message()?;
                }
                if is_in_foreground(self.launch) {
                    sys::forward_signals_to(None);
                }
                self.status = Some(ExitStatus::from_raw(status));
                match (has_survivors, self.stage) {
                    (false, _) => self.stage = Stage::Ended,
                    (true, Stage::Killing) => {}
                    (true, _) => self.enter(Stage::Lingering, Some(GRACE)),
                }
            }
            WorkerEvent::Empty => self.stage = Stage::Ended,
        }
        Ok(Ok(()))
    }

    fn enter(&mut self, stage: Stage, next_look: Option<Duration>) {
        (self.stage, self.deadline) =
            (stage, next_look.and_then(|delay| Instant::now().checked_add(delay)));
    }

    fn start(&mut self) -> io::Result<()> {
        let Launch { job, folder, variables, .. } = self.launch;
        let (sinks, notes) = (&self.session.sinks, self.worker.notes.clone());
        let start = Start {
            entry: job.entry.clone(),
            folder: folder.clone(),
            variables: variables.clone(),
            http_port: self.http_address.map(|address| sinks.offer_http_addr(address).port()),
            core: self.claim.as_ref().map(|claim| claim.0),
        };
        sinks.prefer_core(start.core);
        sinks.follow(Box::new(move || take_notes(&notes)));
        if is_in_foreground(self.launch) {
            sys::hold_signals();
        }
        Channel(&self.worker.events).send(&start)?;
        // A test's first call must find its process known. A program is not started before its
        // `execve` has been answered.
        if matches!(job.entry, Entry::Function(_)) {
            let _started = self.take_event(false)?;
        }
        Ok(())
    }

    fn take_message(&mut self) -> io::Result<()> {
        let Finished { outcome, waits } = Channel(&self.worker.test).receive()?;
        self.said = Some(outcome);
        if let (true, Stage::Running { pid }) = (waits, self.stage) {
            self.enter(
                Stage::Settling { pid, until: Instant::now() + GRACE, quiet_since: None },
                Some(Duration::ZERO),
            );
            self.is_reusable = false;
        }
        Ok(())
    }

    fn pass_deadline(&mut self) -> io::Result<()> {
        match self.stage {
            Stage::Settling { pid, until, quiet_since } => {
                let is_quiet = self.session.sinks.is_settled()
                    && !procfs::threads(pid)
                        .into_iter()
                        .any(|thread| thread != pid && procfs::is_busy(pid, thread, GRACE));
                // Quiet at two looks with no call between, since threads wake each other.
                if (is_quiet && quiet_since == Some(self.guard.answered)) || Instant::now() >= until
                {
                    Channel(&self.worker.test).send(&())?;
                    self.is_reusable = true;
                    self.enter(Stage::Running { pid }, self.launch.job.spec.timeout);
                } else {
                    let quiet_since = is_quiet.then_some(self.guard.answered);
                    self.enter(
                        Stage::Settling { pid, until, quiet_since },
                        Some(if is_quiet { Duration::ZERO } else { TICK }),
                    );
                }
                return Ok(());
            }
            Stage::Running { .. } => self.timed_out = self.launch.job.spec.timeout,
            Stage::Lingering => self.record_survivors(),
            Stage::Proving | Stage::Killing | Stage::Ended => {}
        }
        for pid in procfs::descendants(self.worker.pid).into_iter().filter_map(Pid::from_raw) {
            let _ = kill_process(pid, Signal::KILL);
        }
        self.is_reusable = false;
        self.enter(Stage::Killing, Some(TICK));
        Ok(())
    }

    fn record_survivors(&self) {
        for pid in procfs::descendants(self.worker.pid) {
            if let Some(process) = procfs::status(pid).filter(|process| !process.is_zombie) {
                let words = procfs::command_line(pid);
                let command = if words.is_empty() { process.name } else { words.join(" ") };
                self.session
                    .ledger
                    .record(Effect::new(Action::LeftRunning { command }, Actor::default()));
            }
        }
    }
}
