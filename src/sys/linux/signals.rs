//! Signal dispositions.

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::process::Pid;

use super::checked;

/// A process, 0 for none, [`AWAITED`], or the negated signal that waits for the process.
static RECEIVER: AtomicI32 = AtomicI32::new(0);
const AWAITED: i32 = i32::MIN;

/// What std does before `main`.
pub(crate) fn ignore_broken_pipes() {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
}

/// Ends this process as the signal would have.
pub(crate) fn die_of(signal: i32) -> ! {
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: plain system calls, safe in a handler too.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &no_core);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}

extern "C" fn forward(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`; `kill` is safe in a handler; errno is put back.
    unsafe {
        let errno = *libc::__errno_location();
        let keep = |receiver: i32| (receiver < 0).then_some(-signal);
        match RECEIVER.fetch_update(Ordering::Relaxed, Ordering::Relaxed, keep) {
            Ok(_kept) => {}
            Err(0) => die_of(signal),
            // The terminal signals the whole process group, the receiver included.
            _ if (*info).si_code == libc::SI_KERNEL => {}
            Err(receiver) => drop(libc::kill(receiver, signal)),
        }
        *libc::__errno_location() = errno;
    }
}

/// Passes the signals that ask a program to stop on to `receiver`. Without one they are fatal.
pub(crate) fn forward_signals_to(receiver: Option<Pid>) {
    let before = RECEIVER.swap(Pid::as_raw(receiver), Ordering::Relaxed);
    if receiver.is_some() {
        install_forwarding();
    }
    if before < 0 && before != AWAITED {
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(-before) };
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
        // SAFETY: zero is a valid `sigaction`, and the handler fits SA_SIGINFO.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            action.sa_sigaction = forward as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NODEFER;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// SIGCHLD as a descriptor to poll. The signal is blocked until this is dropped.
pub(crate) struct ChildSignals(OwnedFd);

fn mask_child_signal(how: i32) -> libc::sigset_t {
    // SAFETY: zero is an empty set.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::sigprocmask(how, &set, std::ptr::null_mut());
        set
    }
}

impl ChildSignals {
    pub fn new() -> io::Result<Self> {
        let set = mask_child_signal(libc::SIG_BLOCK);
        // SAFETY: the set is valid, and the new descriptor is ours alone.
        unsafe {
            // Inherited as ignored, it would take exit statuses away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let fd = checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(Self(OwnedFd::from_raw_fd(fd as i32)))
        }
    }

    /// For a fork that never drops this.
    pub fn unblock(&self) {
        mask_child_signal(libc::SIG_UNBLOCK);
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
