//! The thread that traces for one guard. It is a thread of its own, because nothing that the guard
//! could poll tells of a tracee's stop.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::thread::Thread;
use crate::backend::linux::guard::calls::Filter;
use crate::lock;
use crate::sys::{self, Ptrace, Stop, ThreadSignals, Tracee, procfs};

/// How soon the tracer is woken again, in case it was only about to wait.
const RETRY: Duration = Duration::from_millis(2);
/// After this long the guard goes on without the tracer's answer.
const PATIENCE: Duration = Duration::from_secs(10);

type Threads = Arc<Mutex<HashMap<i32, Thread>>>;

/// What only the tracer's thread may do. At `None` it ends, and the kernel releases its tracees.
type Task = Option<Box<dyn FnOnce(&Threads) -> io::Result<()> + Send>>;
type TaskAndReply = (Task, Sender<io::Result<()>>);

pub(super) struct Tracer {
    handle: JoinHandle<()>,
    tasks: Sender<TaskAndReply>,
    threads: Threads,
}

impl Tracer {
    pub fn start(filter: Filter) -> io::Result<Self> {
        let ((tasks, asked), threads) = (mpsc::channel(), Threads::default());
        let shared = threads.clone();
        let handle = thread::Builder::new()
            .name("tracer".to_owned())
            .spawn(move || trace(&asked, &shared, filter))?;
        Ok(Self { handle, tasks, threads })
    }

    pub fn traces(&self, thread: i32) -> bool {
        lock(&self.threads).contains_key(&thread)
    }

    /// Fails if none of these threads of one process could be seized.
    pub fn seize(&self, threads: Vec<i32>) -> io::Result<()> {
        let sibling = threads.first().copied();
        let seize = |traced: &Threads| {
            let mut result = Err(io::ErrorKind::PermissionDenied.into());
            // One may have ended, or have a tracer already.
            for thread in threads.into_iter().filter(|&thread| Tracee(thread).seize().is_ok()) {
                lock(traced).insert(thread, Thread::default());
                result = Ok(());
            }
            result
        };
        self.ask(Some(Box::new(seize)), sibling)
    }

    /// Has the thread released at its next stop. Fails if it is not traced.
    pub fn release(&self, thread: i32) -> io::Result<()> {
        let release = move |traced: &Threads| {
            Tracee(thread).request(Ptrace::Interrupt)?;
            lock(traced).entry(thread).or_default().is_leaving = true;
            Ok(())
        };
        self.ask(Some(Box::new(release)), None)
    }

    /// Has the thread stop on its way out of its `execve`, to be given another path.
    pub fn redirect(&self, thread: i32, path: CString) -> io::Result<()> {
        let redirect = move |traced: &Threads| {
            let interrupt = || Tracee(thread).request(Ptrace::Interrupt);
            interrupt().or_else(|_| Tracee(thread).seize().and_then(|()| interrupt()))?;
            lock(traced).entry(thread).or_default().new_path = Some(path);
            Ok(())
        };
        self.ask(Some(Box::new(redirect)), Some(thread))
    }

    /// Call it while the thread waits for the answer to a call that has been received.
    pub fn send_held_signals(&self, thread: i32) {
        let send = |traced: &mut Thread| traced.send_held_signals(thread);
        if !lock(&self.threads).get_mut(&thread).is_some_and(send) {
            return;
        }
        // Older kernels drop an answer that comes before the woken thread has gone back to sleep.
        let start = Instant::now();
        while ThreadSignals::of(thread).is_some_and(|signals| !signals.is_in_deep_sleep)
            && start.elapsed() < Duration::from_millis(200)
        {
            thread::sleep(Duration::from_micros(20));
        }
    }

    /// `seized` is a thread of the process that the task attaches to.
    fn ask(&self, task: Task, seized: Option<i32>) -> io::Result<()> {
        let (reply, answer) = mpsc::channel();
        self.tasks.send((task, reply)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        let start = Instant::now();
        let process = std::cell::LazyCell::new(|| seized.and_then(procfs::status));
        while start.elapsed() < PATIENCE {
            sys::wake_tracer(&self.handle);
            match answer.recv_timeout(RETRY) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => self.reap_threads(process.as_ref()),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Attaching waits for an `execve` in the same process, and that waits until the other threads
    /// are reaped. The tracer cannot do both.
    fn reap_threads(&self, process: Option<&procfs::Status>) {
        let Some(&procfs::Status { id, .. }) = process else { return };
        for thread in procfs::threads(id).into_iter().filter(|&thread| thread != id) {
            if procfs::status(thread).is_some_and(|it| it.is_zombie) && Tracee(thread).reap() {
                lock(&self.threads).remove(&thread);
            }
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.ask(None, None);
    }
}

fn trace(tasks: &Receiver<TaskAndReply>, threads: &Threads, filter: Filter) {
    sys::catch_wake_signal();
    let mut has_tracees = false;
    loop {
        let asked = if has_tracees { tasks.try_recv() } else { tasks.recv().map_err(Into::into) };
        match asked {
            Ok((None, _)) | Err(TryRecvError::Disconnected) => return,
            Ok((Some(task), reply)) => {
                let _ = reply.send(task(threads));
                has_tracees = true;
            }
            Err(TryRecvError::Empty) => match Tracee::next_stop() {
                Ok((tracee, stop)) => pass(tracee, stop, &mut lock(threads), filter),
                Err(error) => has_tracees = error.kind() == io::ErrorKind::Interrupted,
            },
        }
    }
}

fn pass(tracee: Tracee, stop: Stop, threads: &mut HashMap<i32, Thread>, filter: Filter) {
    let is_still_traced = match stop {
        Stop::Ended => Ok(false),
        // The new program has no handlers.
        Stop::Exec => tracee.former_id().and_then(|former| {
            threads.remove(&former);
            tracee.request(Ptrace::Detach(0)).map(|()| false)
        }),
        // A new thread or process stops before it runs, and so becomes known here.
        stop => threads.entry(tracee.0).or_default().pass(tracee, stop, filter),
    };
    match is_still_traced {
        Ok(true) => {}
        Ok(false) => drop(threads.remove(&tracee.0)),
        // It has been killed, and its end is reported next.
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
        // It would stay stopped for ever.
        Err(_) => drop(sys::send_signal(tracee.0, libc::SIGKILL)),
    }
}
