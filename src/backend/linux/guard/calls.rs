//! The system calls that the guard sees. The filter is built from the same tables that answer them.
//! In each row, `g` is the guard, `c` the call and `a` its arguments.

use std::io;

use serde::{Deserialize, Serialize};

use super::files::{DATABASES, FILES, LEGACY, LOOKUPS};
use super::net::SOCKETS;
use super::resolve::missing_is_an_answer;
use super::trap::{Trap, When, trap, trap_if};
use super::{Guard, view};
use crate::backend::interface::Enclosure;
use crate::config::{Part, switched_off};
use crate::model::Attempt;
use crate::sys::{IpcKind, Notification, Reply};

#[cfg(target_arch = "x86_64")]
pub(super) const NATIVE_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const NATIVE_ARCH: u32 = 0xc000_00b7;

/// Which calls are handed over. Each takes those of the one before it too.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Filter {
    Sealed,
    /// For a command that runs in the current folder.
    InPlace,
    InWorkspace,
}

impl Filter {
    pub(super) const fn tables(self) -> &'static [&'static [Trap]] {
        const ALL: &[&[Trap]] =
            &[FILES, SOCKETS, LEGACY, DATABASES, OWN_PROCESS, OTHER_PROCESSES, LOOKUPS];
        ALL.split_at(ALL.len() - (Self::InWorkspace as usize - self as usize)).0
    }

    pub(crate) fn of(enclosure: &Enclosure) -> Self {
        match enclosure {
            Enclosure::Seal { .. } => Self::Sealed,
            Enclosure::Area { area, folder, .. } if area.folders.contains(folder) => {
                Self::InWorkspace
            }
            Enclosure::Area { .. } => Self::InPlace,
        }
    }
}

/// Answered as if the kernel lacked them: io_uring would bypass the filter, and the keyrings hold
/// real credentials. So is every call from [`FIRST_UNKNOWN`] on, which this table cannot judge.
pub(super) const ABSENT: &[i64] =
    &[libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
pub(super) const FIRST_UNKNOWN: i64 = 463;

/// Whether the filter hands this call over.
pub(super) fn is_trapped(number: i64, args: &[u64; 6], filter: Filter) -> bool {
    let tables = filter.tables().iter();
    tables.copied().flatten().any(|trap| trap.number == number && trap.when.holds(args))
}

impl Guard<'_> {
    pub(super) fn answer(&mut self, call: &Notification) -> io::Result<Reply> {
        let find = |table: &'static [Trap]| {
            table.iter().find(|trap| trap.number == call.number && call.arch == NATIVE_ARCH)
        };
        let mut answer = |trap: &Trap| (trap.answer)(self, call, &call.args);
        if let Some(trap) = find(LOOKUPS) {
            answer(trap)
        } else if let Some(trap) = find(FILES).or_else(|| find(LEGACY)) {
            missing_is_an_answer(answer(trap))
        } else if let Some(trap) = find(SOCKETS) {
            if switched_off(Part::Network) { Ok(Reply::Continue) } else { answer(trap) }
        } else if let Some(trap) = find(DATABASES).or_else(|| find(OWN_PROCESS)) {
            answer(trap)
        } else if let Some(trap) = find(OTHER_PROCESSES) {
            if switched_off(Part::Processes) { Ok(Reply::Continue) } else { answer(trap) }
        } else {
            self.forbid(call.thread, "32-bit system calls")
        }
    }

    pub(super) fn forbid(&self, thread: i32, what: &str) -> io::Result<Reply> {
        Ok(match switched_off(Part::Processes) {
            true => Reply::Continue,
            false => self.refuse(thread, Attempt::Use, what.to_owned(), libc::EPERM),
        })
    }

    /// For a call that changes where paths lead. If `what` names it, a guarded test may not make it.
    fn change_view(&self, thread: i32, what: Option<&str>) -> io::Result<Reply> {
        match what.filter(|_| !self.policy.is_sealed() && !switched_off(Part::Processes)) {
            Some(what) => self.forbid(thread, what),
            None => {
                view::note_change();
                Ok(Reply::Continue)
            }
        }
    }
}

/// Signals whose handlers are no reason to trace. A thread causes most of them itself, outside any
/// call, and Rust and the sanitizers handle them in every program. The last two are the C library's.
const NEVER_INTERRUPTING: &[u32] = &[
    libc::SIGSEGV as u32,
    libc::SIGBUS as u32,
    libc::SIGILL as u32,
    libc::SIGFPE as u32,
    libc::SIGTRAP as u32,
    libc::SIGABRT as u32,
    libc::SIGSYS as u32,
    32,
    33,
];

const STARTS_TRACING: &[u32] =
    &[libc::PTRACE_TRACEME as _, libc::PTRACE_ATTACH as _, libc::PTRACE_SEIZE as _];

#[rustfmt::skip]
const OWN_PROCESS: &[Trap] = &[
    // Agents hide their memory from debuggers, which would hide their paths from the guard. So the
    // call only seems to succeed.
    trap_if(libc::SYS_prctl, When::OneOf(0, &[libc::PR_SET_DUMPABLE as u32]), |_, _, _| Ok(Reply::Return(0))),
    trap_if(libc::SYS_rt_sigaction, When::Both(&When::Set(1), &When::NoneOf(0, NEVER_INTERRUPTING)), |g, c, a| Ok(g.set_handler(c.thread, a[1]))),
    trap_if(libc::SYS_ptrace, When::OneOf(0, STARTS_TRACING), |g, c, a| Ok(match a[0] {
        0 => g.trace_me(c.thread),
        _ => g.attach(c, a[1] as i32),
    })),

    trap(libc::SYS_mount, |g, c, _| g.change_view(c.thread, Some("mount"))),
    trap(libc::SYS_umount2, |g, c, _| g.change_view(c.thread, Some("umount"))),
    trap(libc::SYS_move_mount, |g, c, _| g.change_view(c.thread, Some("mount"))),
    trap(libc::SYS_chroot, |g, c, _| g.change_view(c.thread, Some("chroot"))),
    trap(libc::SYS_pivot_root, |g, c, _| g.change_view(c.thread, Some("pivot_root"))),
    trap(libc::SYS_setns, |g, c, _| g.change_view(c.thread, None)),
];

#[rustfmt::skip]
const OTHER_PROCESSES: &[Trap] = &[
    trap_if(libc::SYS_kill, When::Set(1), |g, c, a| Ok(g.signal(c.thread, a[0] as i32, a[1] as i32))),
    trap_if(libc::SYS_tkill, When::Set(1), |g, c, a| Ok(g.signal(c.thread, a[0] as i32, a[1] as i32))),
    trap_if(libc::SYS_tgkill, When::Set(2), |g, c, a| Ok(g.signal(c.thread, a[0] as i32, a[2] as i32))),
    trap(libc::SYS_rt_sigqueueinfo, |g, c, a| Ok(g.signal(c.thread, a[0] as i32, a[1] as i32))),
    trap(libc::SYS_rt_tgsigqueueinfo, |g, c, a| Ok(g.signal(c.thread, a[0] as i32, a[2] as i32))),
    trap_if(libc::SYS_pidfd_send_signal, When::NoneOf(1, &[0]), |g, c, a| g.reach_by_fd(c.thread, Attempt::Signal, a[0] as i32)),
    trap(libc::SYS_pidfd_getfd, |g, c, a| g.reach_by_fd(c.thread, Attempt::Control, a[0] as i32)),
    trap(libc::SYS_process_vm_readv, |g, c, a| Ok(g.control(c.thread, a[0] as i32))),
    trap(libc::SYS_process_vm_writev, |g, c, a| Ok(g.control(c.thread, a[0] as i32))),
    trap_if(libc::SYS_prlimit64, When::Set(0), |g, c, a| Ok(g.control(c.thread, if a[2] == 0 { 0 } else { a[0] as i32 }))),
    trap_if(libc::SYS_sched_setaffinity, When::Set(0), |g, c, a| Ok(g.control(c.thread, a[0] as i32))),
    trap_if(libc::SYS_sched_setscheduler, When::Set(0), |g, c, a| Ok(g.control(c.thread, a[0] as i32))),
    trap_if(libc::SYS_sched_setparam, When::Set(0), |g, c, a| Ok(g.control(c.thread, a[0] as i32))),
    trap_if(libc::SYS_sched_setattr, When::Set(0), |g, c, a| Ok(g.control(c.thread, a[0] as i32))),
    trap(libc::SYS_setpriority, |g, c, a| g.set_priority(c.thread, a[0] as u32 == 0, a[1] as i32)),
    trap(libc::SYS_ioprio_set, |g, c, a| g.set_priority(c.thread, a[0] as u32 == 1, a[1] as i32)),

    trap(libc::SYS_shmget, |g, c, a| Ok(g.get_object(c.thread, IpcKind::Memory, a[0] as i32, a[1], a[2] as i32))),
    trap(libc::SYS_semget, |g, c, a| Ok(g.get_object(c.thread, IpcKind::Semaphores, a[0] as i32, a[1], a[2] as i32))),
    trap(libc::SYS_msgget, |g, c, a| Ok(g.get_object(c.thread, IpcKind::Queue, a[0] as i32, 0, a[1] as i32))),
    trap(libc::SYS_shmat, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Memory, a[0] as i32))),
    trap(libc::SYS_shmctl, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Memory, a[0] as i32))),
    trap(libc::SYS_semop, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Semaphores, a[0] as i32))),
    trap(libc::SYS_semtimedop, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Semaphores, a[0] as i32))),
    trap(libc::SYS_semctl, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Semaphores, a[0] as i32))),
    trap(libc::SYS_msgsnd, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Queue, a[0] as i32))),
    trap(libc::SYS_msgrcv, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Queue, a[0] as i32))),
    trap(libc::SYS_msgctl, |g, c, a| Ok(g.use_object(c.thread, IpcKind::Queue, a[0] as i32))),
    trap(libc::SYS_mq_open, |g, c, _| g.forbid(c.thread, "a POSIX message queue")),
    trap(libc::SYS_mq_unlink, |g, c, _| g.forbid(c.thread, "a POSIX message queue")),

    // They would fail for want of capabilities, but unrecorded.
    trap(libc::SYS_reboot, |g, c, _| g.forbid(c.thread, "reboot")),
    trap(libc::SYS_sethostname, |g, c, _| g.forbid(c.thread, "sethostname")),
    trap(libc::SYS_settimeofday, |g, c, _| g.forbid(c.thread, "the system clock")),
    trap(libc::SYS_clock_settime, |g, c, _| g.forbid(c.thread, "the system clock")),
];
