//! The threads that the sinks of one test after another run on.

use std::sync::{Arc, Mutex};
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::lock;

pub(super) const THREAD_NAME: &str = "dry-test sinks";

/// A thread with a runtime. It ends when this is dropped.
pub(super) struct Worker {
    pub handle: Handle,
    _keep_running: oneshot::Sender<()>,
}

impl Worker {
    fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (_keep_running, dropped) = oneshot::channel();
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name(THREAD_NAME.into())
            .stack_size(8 << 20)
            .spawn(move || runtime.block_on(dropped))?;
        Ok(Self { handle, _keep_running })
    }
}

/// Those that no test is using.
#[derive(Clone, Default)]
pub(super) struct Workers(Arc<Mutex<Vec<Worker>>>);

impl Workers {
    pub fn take(&self) -> io::Result<Worker> {
        lock(&self.0).pop().map_or_else(Worker::start, Ok)
    }

    pub fn give_back(&self, worker: Worker) {
        lock(&self.0).push(worker);
    }
}
