//! The signals of a thread in another process.

use std::io;

use super::checked;
use super::procfs::Fields;

/// The kernel's `siginfo_t`: what a handler is told about its signal.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct SignalInfo {
    pub signal: i32,
    errno: i32,
    code: i32,
    details: [i32; 29],
}

const _: () = assert!(size_of::<SignalInfo>() == size_of::<libc::siginfo_t>());

/// No other sender uses this code. Only negative ones may be sent to another process.
const PLACEHOLDER: i32 = -0x4454;

impl SignalInfo {
    /// Whether it comes from [`send_placeholder`].
    pub fn is_placeholder(&self) -> bool {
        self.code == PLACEHOLDER
    }

    /// Whether it is a real-time signal. Those are queued, while pending copies of another merge.
    pub fn is_queued(&self) -> bool {
        self.signal >= 32
    }
}

/// Sends a signal to one thread, in a form that its tracer can tell from all others.
pub(crate) fn send_placeholder(process: i32, thread: i32, signal: i32) -> io::Result<()> {
    let info = SignalInfo { signal, code: PLACEHOLDER, ..SignalInfo::default() };
    // SAFETY: the kernel reads one `siginfo_t`, which this type mirrors.
    checked(unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, &info) })
        .map(drop)
}

#[derive(Clone, Copy)]
pub(crate) struct SignalSet(u64);

impl SignalSet {
    pub fn contains(self, signal: i32) -> bool {
        (1..=64).contains(&signal) && self.0 >> (signal - 1) & 1 != 0
    }
}

/// What `/proc` says about one thread's signals.
pub(crate) struct ThreadSignals {
    pub process: i32,
    /// Sent to this very thread, and not blocked.
    pub due: SignalSet,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub ignored: SignalSet,
    pub caught: SignalSet,
    /// The kernel has surely chosen this thread to receive a signal.
    pub is_signalled: bool,
    /// Only a fatal signal could wake it.
    pub is_in_deep_sleep: bool,
}

impl ThreadSignals {
    /// `None` if the thread has gone.
    pub fn of(thread: i32) -> Option<Self> {
        let status = Fields::of_thread(thread);
        let set = |name| u64::from_str_radix(status.get(name)?, 16).ok();
        let (process, unblocked) = (status.number("Tgid")?, !set("SigBlk")?);
        // The main thread gets its process's signals, but SIGCHLD goes to the child's own parent.
        let for_process = match status.get("Threads")? {
            "1" => set("ShdPnd")?,
            _ if thread == process => set("ShdPnd")? & !(1 << (libc::SIGCHLD - 1)),
            _ => 0,
        };
        let due = set("SigPnd")? & unblocked;
        Some(Self {
            process,
            due: SignalSet(due),
            is_signalled: due | (for_process & unblocked) != 0,
            ignored: SignalSet(set("SigIgn")?),
            caught: SignalSet(set("SigCgt")?),
            is_in_deep_sleep: status.state()? == 'D',
        })
    }
}
