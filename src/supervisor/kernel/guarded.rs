//! Runs guarded jobs on a worker of the fork server.

use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::host::Surroundings;
use super::pump::pumping;
use super::watch::{End, Stage, Watch, is_in_foreground};
use crate::backend::linux::fork::{NewWorker, Setup, Worker, is_pipe, named_descriptors};
use crate::backend::linux::guard::{Guard, Redirector, Scope};
use crate::model::Outcome;
use crate::supervisor::context;
use crate::supervisor::job::Launch;
use crate::supervisor::output::Output;
use crate::supervisor::portable::outcome_of;
use crate::supervisor::run::Run;
use crate::supervisor::session::Session;
use crate::wire::Entry;

/// A worker, kept from one job to the next.
#[derive(Default)]
pub(in crate::supervisor) struct Slot {
    worker: Option<Worker>,
    forked_ahead: Option<NewWorker>,
    redirector: Redirector,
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
            session,
            launch,
            started: Instant::now(),
            stage: Stage::Proving,
            deadline: None,
            end: End::default(),
        };
        let pipe_count = pipes.iter().flatten().count();
        let watched = pumping(&mut pipes, output, |pump| {
            watch.until_all_have_ended(is_new, pump).map_err(|error| {
                // Its processes are orphans now, and only ending the run is sure to end them.
                let fault = session.run.fault.get_or_init(|| {
                    format!("a worker of the fork server has died or cannot be reached: {error}")
                });
                session.run.keeper.get().inspect(|keeper| keeper.abort());
                fault.clone()
            })
        });
        let Watch { end: End { said, status, timed_out, is_spoilt }, guard, .. } = watch;
        drop(guard);
        if let Err(reason) = watched? {
            return Ok(Err(reason));
        }
        let status = status.unwrap_or_default();
        // After any other end, a message may be left half read or half written.
        if !is_spoilt && status.code().is_some() && pipes.iter().flatten().count() == pipe_count {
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
        let (relay, keeps_input) = (launch.job.relay, is_in_foreground(launch));
        let setup = Setup { opened, relay, keeps_input, named: descriptors_for(launch)? };
        if let Some(worker) = self.worker.take().filter(|worker| worker.setup == setup) {
            return Ok(Ok((worker, false)));
        }
        let run = &session.run;
        let scratch = [&session.area.root]
            .into_iter()
            .chain(&run.tooling.target_temp)
            .map(Into::into)
            .collect();
        let keeper = run.keeper.get().ok_or("the fork server has not been started")?;
        let forked = self.forked_ahead.take().map_or_else(|| NewWorker::fork(keeper), Ok);
        let started =
            forked.and_then(|worker| worker.confine(setup, scratch, launch.area_variables));
        Ok(started
            .map_err(context("cannot start a worker of the fork server"))?
            .map(|worker| (worker, true)))
    }
}

/// The inherited descriptors that a program's arguments or `--env` values name.
fn descriptors_for(launch: &Launch) -> Result<Vec<RawFd>, String> {
    let Entry::Program { command, in_foreground } = &launch.job.entry else {
        return Ok(Vec::new());
    };
    let values = launch.job.spec.env.iter().map(|(_, value)| value.as_ref());
    let named = named_descriptors(command.iter().map(AsRef::as_ref).chain(values));
    // Every run but the first would find it empty, do nothing, and look dry.
    match named.iter().find(|&&fd| !in_foreground && is_pipe(fd)) {
        Some(fd) => Err(format!(
            "/dev/fd/{fd} is a pipe, but the switch check runs the program many times; name a file instead"
        )),
        None => Ok(named),
    }
}
