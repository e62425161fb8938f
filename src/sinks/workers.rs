//! The threads that the sinks of one test after another run on.

use std::sync::{Arc, Mutex};
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::{lock, sys};

pub(super) const THREAD_NAME: &str = "dry-test sinks";

/// A thread with a runtime. It ends when this is dropped.
pub(super) struct Worker {
    pub handle: Handle,
    core: Option<usize>,
    _keep_running: oneshot::Sender<()>,
}

impl Worker {
    fn start(core: Option<usize>) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (_keep_running, dropped) = oneshot::channel();
        let handle = runtime.handle().clone();
        thread::Builder::new().name(THREAD_NAME.into()).stack_size(8 << 20).spawn(move || {
            sys::keep_on(core);
            runtime.block_on(dropped)
        })?;
        Ok(Self { handle, core, _keep_running })
    }
}

/// Those that no test is using.
#[derive(Clone, Default)]
pub(super) struct Workers(Arc<Mutex<Vec<Worker>>>);

impl Workers {
    /// One that runs on this core, or with `None` on any.
    pub fn take(&self, core: Option<usize>) -> io::Result<Worker> {
        let mut idle = lock(&self.0);
        match idle.iter().rposition(|worker| worker.core == core) {
            Some(place) => Ok(idle.swap_remove(place)),
            None => Worker::start(core),
        }
    }

    pub fn give_back(&self, worker: Worker) {
        lock(&self.0).push(worker);
    }
}
