//! Answers one guarded job's system calls, and turns what its worker and its test say into events.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use super::fork::{AfterBody, Pipes, Start, Worker, WorkerEvent, worker_is_lost};
use super::guard::Guard;
use super::pump::Pump;
use super::settling::{Next, Settling};
use crate::backend::interface::{Error, Event, Launch, Processes};
use crate::model::Entry;
use crate::sys::{self, procfs};
use crate::wire::{Channel, Finished, Trouble, take_notes};

/// The wait status of a program that the guard refused to start. 126 is what a shell gives.
const REFUSED: i32 = 126 << 8;

pub(super) struct Guarded<'a> {
    pub launch: &'a Launch<'a>,
    pub worker: &'a Worker,
    pub guard: Guard<'a>,
    pub pump: Pump,
    pub idle_pipes: &'a mut Option<Pipes>,
    /// No later than the start of the process.
    pub started: Instant,
    pub state: State<'a>,
}

#[derive(Default)]
pub(super) struct State<'a> {
    /// The first process, until it has ended or been killed.
    pid: Option<i32>,
    has_body_ended: bool,
    /// While the process waits for its other threads, with the time of the next look at them.
    settling: Option<(Settling<'a>, Instant)>,
    pending: VecDeque<Result<Event, Trouble>>,
    /// A message may be left half read or half written, so the worker cannot take another job.
    is_spoilt: bool,
}

impl Guarded<'_> {
    fn emit(&mut self, event: Event) {
        self.state.pending.push_back(Ok(event));
    }

    /// Waits for one thing, and handles it. False if nothing came but the deadline.
    fn step(&mut self, deadline: Option<Instant>) -> io::Result<bool> {
        let next_look = self.state.settling.as_ref().map(|(_, at)| *at);
        let wake = deadline.into_iter().chain(next_look).min();
        let [stdout, stderr] = self.pump.waiting_on();
        let Worker { events, test, .. } = self.worker;
        let [has_event, has_message, has_stdout, has_stderr] = self.guard.step(
            [Some(events.as_fd()), Some(test.as_fd()), stdout, stderr],
            wake.map(|wake| wake.saturating_duration_since(Instant::now())),
        )?;
        if has_stdout || has_stderr {
            self.pump.start()?;
        }
        if has_event {
            self.take_event(has_message)?;
        } else if has_message {
            self.take_message()?;
        } else if let Some((settling, at)) = &mut self.state.settling
            && Instant::now() >= *at
        {
            let next = settling.look(&self.guard);
            self.settle(next)?;
        } else {
            return Ok(deadline.is_none_or(|deadline| Instant::now() < deadline));
        }
        Ok(true)
    }

    fn take_event(&mut self, has_message: bool) -> io::Result<()> {
        let job = self.launch.job;
        match Channel(&self.worker.events).receive()? {
            WorkerEvent::Started(pid) => {
                if matches!(job.entry, Entry::Body(_)) {
                    self.guard.set_test_process(pid);
                }
                if self.launch.is_foreground {
                    sys::forward_signals_to(Pid::from_raw(pid));
                }
                self.state.pid = Some(pid);
                self.emit(Event::Started);
            }
            // The guard refused the program itself, and the report says why.
            WorkerEvent::NotStarted(_)
                if matches!(job.entry, Entry::Program(_)) && !self.launch.ledger.is_empty() =>
            {
                self.emit(Event::Exited(ExitStatus::from_raw(REFUSED)));
                self.end();
            }
            WorkerEvent::NotStarted(trouble) => self.state.pending.push_back(Err(trouble)),
            WorkerEvent::Exited { status, has_survivors } => {
                // Its last message may have come between two looks.
                if !self.state.has_body_ended
                    && (has_message || rustix::io::ioctl_fionread(&self.worker.test)? > 0)
                {
                    self.take_message()?;
                }
                if self.launch.is_foreground {
                    sys::forward_signals_to(None);
                }
                let status = ExitStatus::from_raw(status);
                self.state.is_spoilt |= status.code().is_none();
                (self.state.pid, self.state.settling) = (None, None);
                self.emit(Event::Exited(status));
                if !has_survivors {
                    self.end();
                }
            }
            WorkerEvent::AllGone => self.end(),
        }
        Ok(())
    }

    fn end(&mut self) {
        self.guard.catch_up();
        *self.idle_pipes = self.pump.finish().filter(|_| !self.state.is_spoilt);
        self.emit(Event::AllGone);
    }

    fn take_message(&mut self) -> io::Result<()> {
        let mut test = Channel(&self.worker.test);
        if self.state.has_body_ended {
            let can_wake = test.receive()?;
            let Some((settling, _)) = &mut self.state.settling else { return Ok(()) };
            let next = settling.conclude(can_wake, &mut self.guard);
            return self.settle(next);
        }
        let finished: Finished = test.receive()?;
        self.state.has_body_ended = true;
        if let (true, Some(pid)) = (finished.waits, self.state.pid) {
            self.state.settling =
                Some((Settling::new(pid, self.worker, self.launch, self.started), Instant::now()));
            self.state.is_spoilt = true;
        }
        self.emit(Event::BodyEnded(finished));
        Ok(())
    }

    fn settle(&mut self, next: Next) -> io::Result<()> {
        let Some((settling, next_look)) = &mut self.state.settling else { return Ok(()) };
        let mut test = Channel(&self.worker.test);
        match next {
            Next::LookAgain(pause) => *next_look = Instant::now() + pause,
            Next::Examine(wakers, patience) => {
                test.send(&AfterBody::Examine(wakers))?;
                *next_look = Instant::now() + patience;
            }
            Next::Exit => {
                test.send(&AfterBody::Exit)?;
                // The next test must not find a late answer.
                self.state.is_spoilt = settling.awaits_answer();
                self.state.settling = None;
                self.emit(Event::Settled);
            }
        }
        Ok(())
    }
}

impl Processes for Guarded<'_> {
    fn start(&mut self) -> Result<(), Error> {
        let Launch { job, changes, sinks, .. } = self.launch;
        let start = Start { entry: job.entry.clone(), changes: changes.clone() };
        let notes = self.worker.notes.clone();
        sinks.follow(Box::new(move || take_notes(&notes)));
        if self.launch.is_foreground {
            sys::hold_signals();
        }
        Channel(&self.worker.events).send(&start).map_err(worker_is_lost)?;
        match job.entry {
            // A test's first call must find its process known.
            Entry::Body(_) => self.take_event(false).map_err(worker_is_lost),
            // A program is not started before its `execve` has been answered.
            Entry::Program(_) => Ok(()),
        }
    }

    fn next_event(&mut self, deadline: Option<Instant>) -> Result<Option<Event>, Error> {
        while self.state.pending.is_empty() && self.step(deadline).map_err(worker_is_lost)? {}
        Ok(self.state.pending.pop_front().transpose()?)
    }

    fn survivors(&self) -> Vec<String> {
        let describe = |pid| {
            let process = procfs::status(pid).filter(|process| !process.is_zombie)?;
            let words = procfs::command_line(pid);
            Some(if words.is_empty() { process.name } else { words.join(" ") })
        };
        procfs::descendants(self.worker.pid).into_iter().filter_map(describe).collect()
    }

    fn kill(&mut self) {
        for pid in procfs::descendants(self.worker.pid).into_iter().filter_map(Pid::from_raw) {
            let _ = kill_process(pid, Signal::KILL);
        }
        (self.state.pid, self.state.settling, self.state.is_spoilt) = (None, None, true);
    }
}
