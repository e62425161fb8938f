//! Answers one guarded job's system calls until it and all it started have ended.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::pump::Pump;
use super::settling::{Next, Settling};
use crate::backend::GRACE;
use crate::backend::linux::fork::{Start, Worker, WorkerEvent};
use crate::backend::linux::guard::Guard;
use crate::model::{Action, Actor, Effect, Outcome};
use crate::supervisor::job::Launch;
use crate::supervisor::session::Session;
use crate::sys::{self, procfs};
use crate::wire::{
    AfterBody, Channel, Entry, Finished, stop_waiting_for_stalled_readers, take_notes,
};

const TICK: Duration = Duration::from_millis(1);

pub(super) fn is_in_foreground(launch: &Launch) -> bool {
    matches!(launch.job.entry, Entry::Program { in_foreground: true, .. })
}

pub(super) enum Stage<'a> {
    /// The worker tries its walls, or starts the process.
    Proving,
    Running {
        pid: i32,
    },
    /// The body has returned, and its process waits while other threads finish what they began.
    Settling(Settling<'a>),
    /// The process has ended, and others live on.
    Lingering,
    Killing,
    Ended,
}

pub(super) struct Watch<'a> {
    pub guard: Guard<'a>,
    pub worker: &'a Worker,
    pub session: &'a Session,
    pub launch: &'a Launch<'a>,
    /// What the HTTP sink may give as its own.
    /// No later than the start of the process.
    pub started: Instant,
    pub stage: Stage<'a>,
    pub deadline: Option<Instant>,
    pub end: End,
}

/// What is known so far of how the job ends.
#[derive(Default)]
pub(super) struct End {
    pub said: Option<Result<Outcome, String>>,
    pub status: Option<ExitStatus>,
    pub timed_out: Option<Duration>,
    /// The worker cannot take another job.
    pub is_spoilt: bool,
}

impl<'a> Watch<'a> {
    pub fn until_all_have_ended(
        &mut self,
        is_new: bool,
        pump: &mut Pump,
    ) -> io::Result<Result<(), String>> {
        let Worker { events, test, .. } = self.worker;
        if !is_new {
            self.start()?;
        }
        while !matches!(self.stage, Stage::Ended) {
            let limit =
                self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let [stdout, stderr] = pump.waiting_on();
            let watched = [Some(events.as_fd()), Some(test.as_fd()), stdout, stderr];
            let [has_event, has_message, has_stdout, has_stderr] =
                self.guard.step(watched, limit)?;
            if has_stdout || has_stderr {
                pump.start()?;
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
        self.guard.catch_up();
        Ok(Ok(()))
    }

    fn take_event(&mut self, has_message: bool) -> io::Result<Result<(), String>> {
        match Channel(&self.worker.events).receive()? {
            WorkerEvent::Unfit(reason) => return Ok(Err(reason)),
            WorkerEvent::Ready => self.start()?,
            // The guard refused the program itself, and the report says why. 126 is what a shell gives.
            WorkerEvent::Started(Err(_)) if self.is_start_refused() => {
                (self.end.said, self.stage) = (Some(Ok(Outcome::Exited(126))), Stage::Ended)
            }
            WorkerEvent::Started(Err(reason)) => {
                (self.end.said, self.stage) = (Some(Err(reason)), Stage::Ended)
            }
            WorkerEvent::Started(Ok(pid)) => {
                if matches!(self.launch.job.entry, Entry::Function(_)) {
                    self.guard.set_test_process(pid);
                } else if is_in_foreground(self.launch) {
                    sys::forward_signals_to(Pid::from_raw(pid));
                }
                self.enter(Stage::Running { pid }, self.launch.job.spec.timeout);
            }
            WorkerEvent::Exited { status, has_survivors } => {
                // Its last message may have come between two looks.
                if self.end.said.is_none()
                    && (has_message || rustix::io::ioctl_fionread(&self.worker.test)? > 0)
                {
                    self.take_message()?;
                }
                if is_in_foreground(self.launch) {
                    sys::forward_signals_to(None);
                }
                self.end.status = Some(ExitStatus::from_raw(status));
                match (has_survivors, &self.stage) {
                    (false, _) => self.stage = Stage::Ended,
                    (true, Stage::Killing) => {}
                    (true, _) => self.enter(Stage::Lingering, Some(GRACE)),
                }
            }
            WorkerEvent::Empty => self.stage = Stage::Ended,
        }
        Ok(Ok(()))
    }

    fn is_start_refused(&self) -> bool {
        matches!(self.launch.job.entry, Entry::Program { .. }) && !self.session.ledger.is_empty()
    }

    fn enter(&mut self, stage: Stage<'a>, next_look: Option<Duration>) {
        (self.stage, self.deadline) =
            (stage, next_look.and_then(|delay| Instant::now().checked_add(delay)));
    }

    fn start(&mut self) -> io::Result<()> {
        let Launch { job, folder, variables, .. } = self.launch;
        let (sinks, notes) = (&self.session.sinks, self.worker.notes.clone());
        let start =
            Start { entry: job.entry.clone(), folder: folder.into(), variables: variables.clone() };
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
        let mut test = Channel(&self.worker.test);
        if self.end.said.is_some() {
            let can_wake = test.receive()?;
            let Stage::Settling(settling) = &mut self.stage else { return Ok(()) };
            let next = settling.conclude(can_wake, &mut self.guard);
            return self.settle(next);
        }
        let Finished { outcome, waits } = test.receive()?;
        self.end.said = Some(outcome);
        if let (true, &Stage::Running { pid }) = (waits, &self.stage) {
            let settling = Settling::new(pid, self.worker, self.session, self.started);
            self.enter(Stage::Settling(settling), Some(Duration::ZERO));
            self.end.is_spoilt = true;
        }
        Ok(())
    }

    fn settle(&mut self, next: Next) -> io::Result<()> {
        let Stage::Settling(settling) = &self.stage else { return Ok(()) };
        let mut test = Channel(&self.worker.test);
        match next {
            Next::LookAgain(pause) => self.deadline = Some(Instant::now() + pause),
            Next::Examine(wakers, patience) => {
                test.send(&AfterBody::Examine(wakers))?;
                self.deadline = Some(Instant::now() + patience);
            }
            Next::Exit => {
                test.send(&AfterBody::Exit)?;
                // The next test must not find a late answer.
                self.end.is_spoilt = settling.awaits_answer();
                self.enter(Stage::Running { pid: settling.pid }, self.launch.job.spec.timeout);
            }
        }
        Ok(())
    }

    fn pass_deadline(&mut self) -> io::Result<()> {
        match &mut self.stage {
            Stage::Settling(settling) => {
                let next = settling.look(&self.guard);
                return self.settle(next);
            }
            Stage::Running { .. } => {
                self.end.timed_out = self.launch.job.spec.timeout;
                if is_in_foreground(self.launch) {
                    stop_waiting_for_stalled_readers();
                }
            }
            Stage::Lingering => self.record_survivors(),
            Stage::Proving | Stage::Killing | Stage::Ended => {}
        }
        for pid in procfs::descendants(self.worker.pid).into_iter().filter_map(Pid::from_raw) {
            let _ = kill_process(pid, Signal::KILL);
        }
        self.end.is_spoilt = true;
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
