//! Keeps the threads that take turns at one test on one core.
//!
//! Left to itself the kernel wakes each on another core, which costs more than a short test does.
//! The test's own code always has every core.

use std::mem::zeroed;
use std::sync::{LazyLock, Mutex};

use libc::cpu_set_t;

use crate::lock;

/// Read before any thread of this process is kept anywhere. It is empty if the kernel's is larger.
static ALLOWED: LazyLock<(cpu_set_t, Vec<usize>)> = LazyLock::new(|| {
    // SAFETY: zero is an empty set, and the kernel writes within its size.
    unsafe {
        let mut set = zeroed();
        libc::sched_getaffinity(0, size_of::<cpu_set_t>(), &mut set);
        let cores = (0..).filter(|&core| libc::CPU_ISSET(core, &set));
        (set, cores.take(libc::CPU_COUNT(&set) as usize).collect())
    }
});
static CLAIMED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// With `None`, the calling thread has every core again. A failure only costs time.
pub(crate) fn keep_on(core: Option<usize>) {
    let mut set = ALLOWED.0;
    // SAFETY: zero is an empty set, and the kernel reads within its size.
    unsafe {
        if let Some(core) = core {
            set = zeroed();
            libc::CPU_SET(core, &mut set);
        }
        libc::sched_setaffinity(0, size_of::<cpu_set_t>(), &set);
    }
}

/// A core that no other test of this run starts on. The thread stays there until this is dropped.
pub(crate) struct Claim(pub usize);

impl Claim {
    pub fn new() -> Option<Self> {
        let (mut claimed, allowed) = (lock(&CLAIMED), &ALLOWED.1);
        if claimed.len() >= allowed.len() {
            return None;
        }
        let here = rustix::thread::sched_getcpu();
        let core = match allowed.contains(&here) && !claimed.contains(&here) {
            true => here,
            false => *allowed.iter().find(|core| !claimed.contains(core))?,
        };
        claimed.push(core);
        drop(claimed);
        keep_on(Some(core));
        Some(Self(core))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        keep_on(None);
        lock(&CLAIMED).retain(|&core| core != self.0);
    }
}
