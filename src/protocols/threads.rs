//! The threads that run the sinks. Each serves one test at a time, and is then used again.

use std::sync::{Arc, Mutex};
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::lock;

pub(super) const THREAD_NAME: &str = "dry-test sinks";

/// A thread with a runtime. It ends when this is dropped.
pub(super) struct SinkThread {
    pub handle: Handle,
    _keep_running: oneshot::Sender<()>,
}

impl SinkThread {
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

/// The threads that no test is using.
#[derive(Clone, Default)]
pub(super) struct IdleThreads(Arc<Mutex<Vec<SinkThread>>>);

impl IdleThreads {
    pub fn take(&self) -> io::Result<SinkThread> {
        lock(&self.0).pop().map_or_else(SinkThread::start, Ok)
    }

    pub fn give_back(&self, thread: SinkThread) {
        lock(&self.0).push(thread);
    }
}
