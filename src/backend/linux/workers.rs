//! Finds a worker of the fork server for each guarded job.

use std::io;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Instant;

use super::fork::{Pipes, Setup, Worker, is_pipe, named_descriptors};
use super::guard::{Filter, Redirector};
use super::guarded::Guarded;
use super::pump::Pump;
use super::setup::guard_for;
use crate::backend::interface::{Backend, Enclosure, Error, Launch, Processes};
use crate::model::{Entry, Kind};

/// Keeps a worker from one job to the next, for as long as it fits.
#[derive(Default)]
pub(super) struct Workers {
    worker: Option<Worker>,
    /// The worker's output. A job gives it back only if the worker can take another.
    idle_pipes: Option<Pipes>,
    redirector: Redirector,
}

impl Backend for Workers {
    fn prepare<'a>(&'a mut self, launch: &'a Launch) -> Result<Box<dyn Processes + 'a>, Error> {
        let Enclosure::Area { area, folder, .. } = &launch.enclosure else {
            return Err(Error::Io(
                "a worker needs a scratch area",
                io::ErrorKind::Unsupported.into(),
            ));
        };
        // A granted file may be replaced, or get a journal beside it.
        let folder_of =
            |path: &PathBuf| path.ancestors().find(|folder| folder.is_dir()).map(Into::into);
        let setup = Setup {
            folder: folder.into(),
            opened: launch.granted.write.iter().filter_map(folder_of).collect(),
            filter: Filter::of(&launch.enclosure),
            relay: launch.job.relay,
            keeps_input: matches!(launch.job.kind, Kind::Program),
            named: descriptors_for(launch)?,
        };
        let idle = self.worker.take().zip(self.idle_pipes.take());
        let idle = idle.filter(|(worker, _)| worker.setup == setup);
        let is_new = idle.is_none();
        let scratch =
            [&area.root].into_iter().chain(&launch.site.tooling.target_temp).map(Into::into);
        let (worker, pipes) =
            idle.map_or_else(|| Worker::start(setup, scratch.collect(), launch.variables), Ok)?;
        let worker = self.worker.insert(worker);
        let mut guard = guard_for(launch, &worker.listener, &mut self.redirector, worker.pid);
        if is_new {
            worker.await_proof(&mut guard)?;
        }
        let (pump, idle_pipes) = (Pump::new(pipes, launch.output), &mut self.idle_pipes);
        let (started, state) = (Instant::now(), Default::default());
        Ok(Box::new(Guarded { launch, worker, guard, pump, idle_pipes, started, state }))
    }
}

/// The inherited descriptors that a program's arguments or `--env` values name.
fn descriptors_for(launch: &Launch) -> Result<Vec<RawFd>, Error> {
    let Entry::Program(command) = &launch.job.entry else { return Ok(Vec::new()) };
    let values = launch.spec.env.iter().map(|(_, value)| value.as_ref());
    let named = named_descriptors(command.iter().map(AsRef::as_ref).chain(values));
    // Every trial but the first would find it empty, do nothing, and look dry.
    match named.iter().find(|&&fd| matches!(launch.job.kind, Kind::Trial { .. }) && is_pipe(fd)) {
        Some(&fd) => Err(Error::PipeInTrial(fd)),
        None => Ok(named),
    }
}
