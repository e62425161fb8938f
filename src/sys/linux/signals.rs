//! This process's signal handlers and masks, and sending signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicI32, Ordering};
use std::thread::JoinHandle;

use rustix::process::{Pid, Resource, Rlimit, setrlimit};

use super::checked;
use super::plain::Plain;
use super::process::exit_at_once;

/// A process, 0 for none, [`AWAITED`], or the negated signal that waits for the process.
static RECEIVER: AtomicI32 = AtomicI32::new(0);
const AWAITED: i32 = i32::MIN;
/// Ignored by default, and debuggers let it pass in silence.
const WAKE_SIGNAL: i32 = libc::SIGURG;

enum Disposition {
    Default,
    Ignore,
    /// It does nothing but make a blocking call fail with EINTR.
    Interrupt,
    Forward,
}

fn set_disposition(signal: i32, disposition: Disposition) {
    extern "C" fn nothing(_: i32) {}
    let mut action = libc::sigaction::zeroed();
    (action.sa_sigaction, action.sa_flags) = match disposition {
        Disposition::Default => (libc::SIG_DFL, 0),
        Disposition::Ignore => (libc::SIG_IGN, 0),
        Disposition::Interrupt => (nothing as *const () as usize, 0),
        Disposition::Forward => {
            (forward as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NODEFER)
        }
    };
    // SAFETY: each handler fits its flags, and makes only calls that are safe in a handler.
    unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
}

/// Blocks or unblocks a signal for the calling thread, and returns a set that holds it alone.
fn mask(how: i32, signal: i32) -> libc::sigset_t {
    let mut set = Plain::zeroed();
    // SAFETY: both calls are given a valid set.
    unsafe {
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
    set
}

fn raise(signal: i32) {
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(signal) };
}

/// Unlike rustix, it also sends real-time signals.
pub(crate) fn send_signal(process: i32, signal: i32) -> io::Result<()> {
    // SAFETY: it has no preconditions.
    checked(unsafe { libc::kill(process, signal) }).map(drop)
}

/// What std does before `main`.
pub(crate) fn ignore_broken_pipes() {
    set_disposition(libc::SIGPIPE, Disposition::Ignore);
}

/// Ends this process as the signal would have, but without a core dump.
pub(crate) fn die_of(signal: i32) -> ! {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    set_disposition(signal, Disposition::Default);
    raise(signal);
    exit_at_once(128 + signal)
}

/// Lets [`wake_tracer`] end the calling thread's waits.
pub(crate) fn catch_wake_signal() {
    set_disposition(WAKE_SIGNAL, Disposition::Interrupt);
    mask(libc::SIG_UNBLOCK, WAKE_SIGNAL);
}

/// Ends the thread's wait for a tracee. It is lost on a thread that is only about to wait.
pub(crate) fn wake_tracer(tracer: &JoinHandle<()>) {
    // SAFETY: the thread has not been joined, as its handle is still there.
    unsafe { libc::pthread_kill(tracer.as_pthread_t() as _, WAKE_SIGNAL) };
}

extern "C" fn forward(signal: i32, info: &libc::siginfo_t, _: *mut libc::c_void) {
    let keep = |receiver: i32| (receiver < 0).then_some(-signal);
    match RECEIVER.fetch_update(Ordering::Relaxed, Ordering::Relaxed, keep) {
        Ok(_kept) => {}
        Err(0) => die_of(signal),
        // The terminal signals the whole process group, the receiver included.
        _ if info.si_code == libc::SI_KERNEL => {}
        // SAFETY: this thread's errno is always there. The interrupted code may be about to read it.
        Err(receiver) => unsafe {
            let errno = *libc::__errno_location();
            libc::kill(receiver, signal);
            *libc::__errno_location() = errno;
        },
    }
}

/// Passes the signals that ask a program to stop on to `receiver`. Without one they are fatal.
pub(crate) fn forward_signals_to(receiver: Option<Pid>) {
    let before = RECEIVER.swap(Pid::as_raw(receiver), Ordering::Relaxed);
    if receiver.is_some() {
        install_forwarding();
    }
    if before < 0 && before != AWAITED {
        raise(-before);
    }
}

/// Keeps such a signal for [`forward_signals_to`], since a program runs before its id is known.
pub(crate) fn hold_signals() {
    RECEIVER.store(AWAITED, Ordering::Relaxed);
    install_forwarding();
}

fn install_forwarding() {
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        set_disposition(signal, Disposition::Forward);
    }
}

/// SIGCHLD as a descriptor to poll. The signal is blocked until this is dropped.
pub(crate) struct ChildSignals(OwnedFd);

impl ChildSignals {
    pub fn new() -> io::Result<Self> {
        let set = mask(libc::SIG_BLOCK, libc::SIGCHLD);
        // If it was inherited as ignored, the kernel would discard the children's exit statuses.
        set_disposition(libc::SIGCHLD, Disposition::Default);
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set is valid, and the new descriptor is ours alone.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &set, flags))?) }))
    }

    /// For a fork, which never drops this.
    pub fn unblock(&self) {
        mask(libc::SIG_UNBLOCK, libc::SIGCHLD);
    }

    pub fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
    }
}

impl AsFd for ChildSignals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for ChildSignals {
    fn drop(&mut self) {
        self.unblock();
    }
}
