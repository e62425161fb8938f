//! Decides when a test's process may exit, once its body has ended and other threads remain.
//!
//! They get the whole grace unless they are provably idle, which takes three steps:
//!
//! 1. Every thread sleeps in a known call whose timeout cannot expire within the grace.
//! 2. Nothing else can wake one: no child, timer, socket, sink or trapped call.
//! 3. No thread has run since the first step, so the second saw all that there is.

use std::fs;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::fork::{Wakers, Worker};
use super::guard::Guard;
use crate::backend::interface::{GRACE, Launch};
use crate::sys::procfs;
use crate::sys::waits::{Wait, is_runnable, wait_of};

/// On a loaded machine, work that began in time may end late. So the grace runs only while every
/// thread rests and the guard keeps up. It grows by this much at most, and no further once the
/// test's processes have had a processor for the length of the grace.
const MOST_OVERTIME: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) enum Next {
    LookAgain(Duration),
    /// Ask the process about these. Without an answer in that time, look again.
    Examine(Wakers, Duration),
    Exit,
}

pub(super) struct Settling<'a> {
    pid: i32,
    worker: &'a Worker,
    launch: &'a Launch<'a>,
    /// No call of the process began before this.
    started: Instant,
    body_ended: Instant,
    /// What the first step saw, while the process works on the second.
    first_look: Option<Look>,
    overtime: Duration,
    /// From then until the next look is overtime.
    rests_until: Instant,
    /// The processor time that had been used at the first pause.
    used_before: Option<Duration>,
}

#[derive(PartialEq)]
struct Look {
    waits: Vec<(i32, Wait)>,
    /// A thread in a trapped `recvfrom` looks idle, but the guard's answer changes this count.
    answered: u64,
}

impl<'a> Settling<'a> {
    pub fn new(pid: i32, worker: &'a Worker, launch: &'a Launch<'a>, started: Instant) -> Self {
        let now = Instant::now();
        Self {
            pid,
            worker,
            launch,
            started,
            body_ended: now,
            first_look: None,
            overtime: Duration::ZERO,
            rests_until: now,
            used_before: None,
        }
    }

    pub fn awaits_answer(&self) -> bool {
        self.first_look.is_some()
    }

    /// The guard must have had a turn since the last look.
    pub fn look(&mut self, guard: &Guard) -> Next {
        if self.has_had_its_turn() {
            return Next::Exit;
        }
        let Some(span) = self.grace_left() else {
            // A thread may have woken in the last pause.
            let goes_on = self.overtime < MOST_OVERTIME && self.is_at_work();
            return if goes_on { Next::LookAgain(LONGEST_PAUSE) } else { Next::Exit };
        };
        if self.awaits_answer() {
            return Next::LookAgain(span);
        }
        let look = self.idle_threads(guard, span).filter(|_| !self.has_children());
        match look.as_ref().and_then(|look| self.wakers(look, span)) {
            Some(wakers) => {
                self.first_look = look;
                Next::Examine(wakers, span)
            }
            None => self.pause(),
        }
    }

    /// Takes the process's answer to [`Next::Examine`].
    pub fn conclude(&mut self, can_wake: bool, guard: &mut Guard) -> Next {
        let first_look = self.first_look.take();
        let Some(span) = self.grace_left().filter(|_| !can_wake) else {
            return self.pause();
        };
        guard.catch_up();
        let is_idle = self.launch.sinks.is_idle_until(Instant::now() + span)
            && first_look.is_some_and(|first| self.idle_threads(guard, span) == Some(first));
        if is_idle { Next::Exit } else { self.pause() }
    }

    fn grace_left(&mut self) -> Option<Duration> {
        let now = Instant::now();
        self.overtime += now.saturating_duration_since(self.rests_until);
        self.rests_until = now;
        (GRACE + self.overtime.min(MOST_OVERTIME)).checked_sub(now - self.body_ended)
    }

    fn pause(&mut self) -> Next {
        let length = (self.body_ended.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.used_before = self.used_before.or_else(|| Some(self.processor_time()));
        if !self.is_at_work() {
            self.rests_until += length;
        }
        Next::LookAgain(length)
    }

    fn has_had_its_turn(&self) -> bool {
        self.body_ended.elapsed() >= GRACE
            && self.used_before.is_some_and(|before| self.processor_time() >= before + GRACE)
    }

    fn processor_time(&self) -> Duration {
        procfs::descendants(self.worker.pid).into_iter().filter_map(procfs::processor_time).sum()
    }

    fn is_at_work(&self) -> bool {
        // This waits for the sinks, so that a thread which waited for them is seen to run.
        let _ = self.launch.sinks.is_settled();
        procfs::descendants(self.worker.pid).into_iter().flat_map(procfs::threads).any(is_runnable)
            || self.has_trapped_call()
    }

    fn has_trapped_call(&self) -> bool {
        let mut watched = [PollFd::new(&self.worker.listener, PollFlags::IN)];
        poll(&mut watched, Some(&Timespec::default())) != Ok(0)
    }

    /// The main thread is left out: it only waits for us.
    fn idle_threads(&self, guard: &Guard, span: Duration) -> Option<Look> {
        let threads = procfs::threads(self.pid);
        if !threads.contains(&self.pid) {
            return None;
        }
        let idle = |thread| {
            let wait = wait_of(thread)?;
            (!wait.timeout.can_expire(span, self.started.elapsed())).then_some((thread, wait))
        };
        let others = threads.into_iter().filter(|&thread| thread != self.pid);
        Some(Look { waits: others.map(idle).collect::<Option<_>>()?, answered: guard.answered })
    }

    /// The worker is asked last, as it inherits the children of one that ends meanwhile.
    fn has_children(&self) -> bool {
        let has_ended = |child| {
            procfs::status(child).is_some_and(|status| status.is_zombie)
                && procfs::threads(child).len() == 1
        };
        !procfs::children(self.pid).into_iter().all(has_ended)
            || procfs::children(self.worker.pid) != [self.pid]
    }

    /// What the process must examine itself. `None` if some other descriptor could wake a thread.
    fn wakers(&self, look: &Look, span: Duration) -> Option<Wakers> {
        let has_grant = !self.launch.granted.connect.is_empty();
        let mut wakers =
            Wakers { span, age: self.started.elapsed(), has_grant, ..Wakers::default() };
        let is_read = |fd| look.waits.iter().any(|(_, wait)| wait.reads == Some(fd));
        for fd in procfs::numbered_entries(&format!("/proc/{}/fd", self.pid)) {
            match descriptor(self.pid, fd)? {
                Descriptor::Timer => wakers.timers.push(fd),
                Descriptor::Socket => {
                    wakers.sockets.push(fd);
                    wakers.read_sockets.extend(is_read(fd).then_some(fd));
                }
                // A file system on a network makes its readers sleep.
                Descriptor::File if is_read(fd) => return None,
                Descriptor::File | Descriptor::Internal => {}
            }
        }
        // Its connection to us is a socket, so with none the list could not be read.
        (!wakers.sockets.is_empty()).then_some(wakers)
    }
}

enum Descriptor {
    Timer,
    Socket,
    File,
    /// Only the process's own threads, timers and children make it ready.
    Internal,
}

/// Gives `None` for all that the outside can make ready: a terminal, a FIFO, inotify and so on.
fn descriptor(process: i32, fd: RawFd) -> Option<Descriptor> {
    /// The major number of `/dev/null`, `/dev/urandom` and their kin.
    const MEMORY_DEVICES: u32 = 1;
    let link = format!("/proc/{process}/fd/{fd}");
    match fs::read_link(&link).ok()?.to_string_lossy().split_once(':') {
        Some(("socket", _)) => Some(Descriptor::Socket),
        Some(("anon_inode", "[timerfd]")) => Some(Descriptor::Timer),
        Some(("pipe", _) | ("anon_inode", "[eventfd]" | "[eventpoll]" | "[signalfd]")) => {
            Some(Descriptor::Internal)
        }
        Some(("anon_inode" | "pidfd", _)) => None,
        _ => {
            let file = fs::metadata(link).ok()?;
            let is_inert = file.file_type().is_char_device()
                && rustix::fs::major(file.rdev()) == MEMORY_DEVICES;
            (file.is_file() || file.is_dir() || is_inert).then_some(Descriptor::File)
        }
    }
}
