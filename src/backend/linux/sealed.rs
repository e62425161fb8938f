//! Answers the sealed process's system calls until it ends.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::process::Pid;

use super::fork::{Keeper, SealedProcess, keeper, keeper_is_lost as lost};
use super::guard::{Guard, Redirector};
use super::pump::Pump;
use super::setup::guard_for;
use crate::backend::interface::{Backend, Error, Event, Launch, Processes};
use crate::sys::{self, Listener};

#[derive(Default)]
pub(super) struct Seal {
    pub process: Option<SealedProcess>,
    pub listener: Option<Listener>,
    pub redirector: Redirector,
}

impl Backend for Seal {
    fn prepare<'a>(&'a mut self, launch: &'a Launch) -> Result<Box<dyn Processes + 'a>, Error> {
        let keeper = keeper().map_err(lost)?;
        let mut process =
            self.process.take().ok_or_else(|| lost(io::ErrorKind::NotFound.into()))?;
        let (listener, pid) = process.listener()?;
        let listener = self.listener.insert(listener);
        let mut guard = guard_for(launch, listener, &mut self.redirector, keeper.pid);
        if sys::registered().next().is_some() {
            guard.set_test_process(pid);
        }
        Ok(Box::new(Sealed { launch, keeper, process, pid, pump: None, guard, has_exited: false }))
    }
}

struct Sealed<'a> {
    launch: &'a Launch<'a>,
    keeper: &'static Keeper,
    process: SealedProcess,
    pid: i32,
    pump: Option<Pump>,
    guard: Guard<'a>,
    has_exited: bool,
}

impl Processes for Sealed<'_> {
    fn start(&mut self) -> Result<(), Error> {
        let Launch { job, variables, output, .. } = self.launch;
        sys::forward_signals_to(Pid::from_raw(self.pid));
        if let Some(pipes) = self.process.release(variables, job.relay).map_err(lost)? {
            self.pump.insert(Pump::new(pipes, output)).start().map_err(lost)?;
        }
        Ok(())
    }

    /// A seal has no deadline. The keeper reports the exit only when it has ended all the rest.
    fn next_event(&mut self, _: Option<Instant>) -> Result<Option<Event>, Error> {
        if self.has_exited {
            return Ok(Some(Event::AllGone));
        }
        while self.guard.step([Some(self.keeper.as_fd())], None).map_err(lost)? == [false] {}
        sys::forward_signals_to(None);
        self.guard.catch_up();
        self.guard.list_real_changes();
        let status = self.keeper.sealed_status().map_err(lost)?;
        self.has_exited = true;
        match self.keeper.fault.get() {
            Some(fault) if status.code().is_none() => Err(fault.clone().into()),
            _ => Ok(Some(Event::Exited(status))),
        }
    }

    fn survivors(&self) -> Vec<String> {
        Vec::new()
    }

    fn kill(&mut self) {
        self.keeper.abort();
    }
}
