//! Runs one test's connections on a thread that it has to itself.
//!
//! So one test's flood never delays another, and "nothing is left to do" has an exact meaning.

use std::future::{Future, poll_fn};
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};
use tokio::task::yield_now;

use super::threads::{IdleThreads, SinkThread};
use crate::lock;

/// The longest wait for clients that never stop sending.
pub(super) const SETTLE_LIMIT: Duration = Duration::from_secs(10);
/// How long a dead client's connection may stay open and idle before it is cut.
const CLOSE_LIMIT: Duration = Duration::from_millis(100);
const DRAIN_LIMIT: Duration = Duration::from_secs(60);

pub(super) type Task<T = ()> = Pin<Box<dyn Future<Output = T> + Send>>;

#[derive(Default)]
pub(super) struct Tasks {
    idle_threads: Arc<IdleThreads>,
    running: Mutex<Running>,
    all_ended: Condvar,
    /// How often a task has been polled. It stops growing when no task has anything to do.
    polls: AtomicU64,
    is_closing: AtomicBool,
    closing: Notify,
    /// When each reply that a rule delays is due.
    delayed: Mutex<Vec<Instant>>,
    /// It has another owner for each reply that a real server has yet to give.
    awaited: Arc<()>,
}

#[derive(Default)]
struct Running {
    thread: Option<SinkThread>,
    live: usize,
    is_finished: bool,
}

/// Counts a task as live until it ends, panics or is dropped.
struct Live(Arc<Tasks>);

impl Drop for Live {
    fn drop(&mut self) {
        let mut running = lock(&self.0.running);
        running.live -= 1;
        if running.live == 0 && self.0.is_closing.load(Ordering::SeqCst) {
            self.0.all_ended.notify_all();
        }
    }
}

/// A task whose polls are counted. `task` drops first, so it has recorded all before `live` drops.
struct Counted {
    task: Task,
    live: Live,
}

impl Future for Counted {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.live.0.polls.fetch_add(1, Ordering::Relaxed);
        self.task.as_mut().poll(context)
    }
}

impl Tasks {
    pub fn new(idle_threads: Arc<IdleThreads>) -> Arc<Self> {
        Arc::new(Self { idle_threads, ..Self::default() })
    }

    pub fn spawn(self: &Arc<Self>, task: Task) -> io::Result<()> {
        let mut running = lock(&self.running);
        if running.is_finished {
            return Err(io::Error::other("the test is over"));
        }
        let thread = running.thread.take().map_or_else(|| self.idle_threads.take(), Ok)?;
        running.live += 1;
        running.thread.insert(thread).handle.spawn(Counted { task, live: Live(self.clone()) });
        Ok(())
    }

    /// Runs `task` on the test's thread, and blocks until it is done.
    pub fn run<T: Send + 'static>(self: &Arc<Self>, task: Task<T>) -> io::Result<T> {
        let (done, result) = oneshot::channel();
        self.spawn(Box::pin(async move { drop(done.send(task.await)) }))?;
        result.blocking_recv().map_err(io::Error::other)
    }

    /// Awaits `future`, unless the test ends first.
    pub async fn until_closing<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let (mut future, mut closing) = (pin!(future), pin!(self.closing.notified()));
        poll_fn(|context| {
            if self.is_closing.load(Ordering::SeqCst) || closing.as_mut().poll(context).is_ready() {
                return Poll::Ready(None);
            }
            future.as_mut().poll(context).map(Some)
        })
        .await
    }

    /// Awaits `future`, but for no longer than `limit` once the test has ended.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub async fn until_after_closing<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let mut future = pin!(future);
        match self.until_closing(&mut future).await {
            None => tokio::time::timeout(limit, future).await.ok(),
            done => done,
        }
    }

    /// Holds a reply back for this long, or until the test ends.
    pub async fn delay(&self, length: Duration) {
        let due = Instant::now().checked_add(length);
        lock(&self.delayed).extend(due);
        self.until_closing(tokio::time::sleep(length)).await;
        let mut delayed = lock(&self.delayed);
        if let Some(place) = delayed.iter().position(|&other| Some(other) == due) {
            delayed.swap_remove(place);
        }
    }

    /// While the result lives, a client waits for a server outside, which may answer at any time.
    pub fn awaiting(&self) -> Arc<()> {
        self.awaited.clone()
    }

    pub fn has_reply_due(&self, by: Instant) -> bool {
        Arc::strong_count(&self.awaited) > 1 || lock(&self.delayed).iter().any(|&due| due <= by)
    }

    /// Ends once every task waits for its client. It must not run as one of these tasks.
    pub async fn quiet(self: Arc<Self>) {
        let started = Instant::now();
        let mut quiet_rounds = 0;
        while quiet_rounds < 2 && started.elapsed() < SETTLE_LIMIT {
            let before = self.polls.load(Ordering::Relaxed);
            // The runtime looks at every socket, and runs whatever that wakes, before coming back.
            yield_now().await;
            let is_quiet = self.polls.load(Ordering::Relaxed) == before;
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
        }
    }

    /// Blocks until every task waits for its client.
    pub fn settle(self: &Arc<Self>) {
        let (done, settled) = mpsc::channel::<()>();
        match &*lock(&self.running) {
            Running { thread: Some(thread), live: 1.., .. } => {
                let quiet = self.clone().quiet();
                thread.handle.spawn(async move {
                    quiet.await;
                    drop(done);
                });
            }
            _ => return,
        }
        let _ = settled.recv_timeout(SETTLE_LIMIT);
    }

    /// Lets every task read what is left, then ends the rest.
    pub fn finish(self: &Arc<Self>) {
        self.is_closing.store(true, Ordering::SeqCst);
        let mut running = lock(&self.running);
        running.is_finished = running.thread.is_none();
        if running.is_finished {
            return;
        }
        drop(running);
        self.closing.notify_waiters();
        let started = Instant::now();
        while !self.wait_for_all(CLOSE_LIMIT) && started.elapsed() < DRAIN_LIMIT {
            let before = self.polls.load(Ordering::Relaxed);
            let asked = Instant::now();
            self.settle();
            let is_awaiting =
                Arc::strong_count(&self.awaited) > 1 && started.elapsed() < SETTLE_LIMIT;
            let is_quiet =
                self.polls.load(Ordering::Relaxed) == before && asked.elapsed() < CLOSE_LIMIT;
            if is_quiet && !is_awaiting {
                break;
            }
        }
        let mut running = lock(&self.running);
        running.is_finished = true;
        // Only ending the thread drops the remaining tasks, and then they record their connections.
        if let Some(thread) = running.thread.take().filter(|_| running.live == 0) {
            self.idle_threads.give_back(thread);
        }
        drop(running);
        self.wait_for_all(DRAIN_LIMIT);
    }

    fn wait_for_all(&self, limit: Duration) -> bool {
        let waited = self.all_ended.wait_timeout_while(lock(&self.running), limit, |r| r.live > 0);
        waited.unwrap_or_else(PoisonError::into_inner).0.live == 0
    }
}

#[cfg(test)]
#[test]
fn a_thread_serves_the_next_test_only_if_no_task_is_left_on_it() {
    let idle_threads = Arc::<IdleThreads>::default();
    let thread_of_test = |task: Task| {
        let tasks = Tasks::new(idle_threads.clone());
        tasks.spawn(task).unwrap();
        let thread = tasks.run(Box::pin(async { std::thread::current().id() })).unwrap();
        tasks.finish();
        thread
    };
    let first = thread_of_test(Box::pin(async {}));
    assert_eq!(thread_of_test(Box::pin(std::future::pending())), first);
    assert_ne!(thread_of_test(Box::pin(async {})), first);
}
