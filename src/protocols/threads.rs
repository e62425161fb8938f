//! The threads on which sinks run. Each serves one test at a time, and many in turn.

use std::sync::Mutex;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::lock;

pub(super) const THREAD_NAME: &str = "dry-test sinks";

/// A thread with a runtime. It ends when this is dropped, and drops the tasks that are left.
pub(super) struct SinkThread {
    pub handle: Handle,
    _keep_running: oneshot::Sender<()>,
}

impl SinkThread {
    fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (_keep_running, dropped) = oneshot::channel();
        let handle = runtime.handle().clone();
        let builder = thread::Builder::new().name(THREAD_NAME.into()).stack_size(8 << 20);
        builder.spawn(move || runtime.block_on(dropped))?;
        Ok(Self { handle, _keep_running })
    }
}

/// The threads that no test is using. Starting one costs more than serving a request.
#[derive(Default)]
pub(super) struct IdleThreads(Mutex<Vec<SinkThread>>);

impl IdleThreads {
    pub fn take(&self) -> io::Result<SinkThread> {
        let idle = lock(&self.0).pop();
        idle.map_or_else(SinkThread::start, Ok)
    }

    /// None of the test's tasks may be left on it.
    pub fn give_back(&self, thread: SinkThread) {
        lock(&self.0).push(thread);
    }
}
