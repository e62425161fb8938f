//! The calls that act on processes, or on what the whole machine shares.

use super::{Call, Trap, When, trap, trap_if};
use crate::sys::IpcKind;

pub(crate) enum ProcessCall {
    /// Zero and negative targets are groups, as for `kill`.
    Signal {
        target: i32,
        signal: i32,
    },
    SignalByDescriptor {
        fd: i32,
        signal: i32,
    },
    Control {
        target: i32,
    },
    ControlByDescriptor {
        fd: i32,
    },
}

/// The calls that decide whether the guard traces a process.
pub(crate) enum TracingCall {
    SetHandler { action: u64 },
    TraceMe,
    Attach { target: i32 },
}

pub(crate) enum IpcCall {
    Get { kind: IpcKind, key: i32, size: u64, flags: i32 },
    Use { kind: IpcKind, id: i32 },
}

fn signal(target: u64, signal: u64) -> Call {
    Call::Process(ProcessCall::Signal { target: target as i32, signal: signal as i32 })
}

fn control(target: u64) -> Call {
    Call::Process(ProcessCall::Control { target: target as i32 })
}

/// `setpriority` and `ioprio_set` can also name a whole group or user.
fn control_one(is_one_process: bool, target: u64) -> Call {
    if is_one_process {
        control(target)
    } else {
        Call::Forbidden("the priority of a process group or user")
    }
}

fn ipc_get(kind: IpcKind, key: u64, size: u64, flags: u64) -> Call {
    Call::Ipc(IpcCall::Get { kind, key: key as i32, size, flags: flags as i32 })
}

fn ipc_use(kind: IpcKind, id: u64) -> Call {
    Call::Ipc(IpcCall::Use { kind, id: id as i32 })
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
pub(super) const OWN_PROCESS: &[Trap] = &[
    // Agents hide their memory from debuggers, and with that their paths from the guard.
    trap_if(libc::SYS_prctl, When::OneOf(0, &[libc::PR_SET_DUMPABLE as u32]), |_| Call::Skipped),
    trap_if(libc::SYS_rt_sigaction, When::Both(&When::Set(1), &When::NoneOf(0, NEVER_INTERRUPTING)), |a| Call::Tracing(TracingCall::SetHandler { action: a[1] })),
    trap_if(libc::SYS_ptrace, When::OneOf(0, STARTS_TRACING), |a| Call::Tracing(match a[0] {
        0 => TracingCall::TraceMe,
        _ => TracingCall::Attach { target: a[1] as i32 },
    })),

    trap(libc::SYS_mount, |_| Call::ChangeView { what: Some("mount") }),
    trap(libc::SYS_umount2, |_| Call::ChangeView { what: Some("umount") }),
    trap(libc::SYS_move_mount, |_| Call::ChangeView { what: Some("mount") }),
    trap(libc::SYS_chroot, |_| Call::ChangeView { what: Some("chroot") }),
    trap(libc::SYS_pivot_root, |_| Call::ChangeView { what: Some("pivot_root") }),
    trap(libc::SYS_setns, |_| Call::ChangeView { what: None }),
];

#[rustfmt::skip]
pub(super) const OTHER_PROCESSES: &[Trap] = &[
    trap_if(libc::SYS_kill, When::Set(1), |a| signal(a[0], a[1])),
    trap_if(libc::SYS_tkill, When::Set(1), |a| signal(a[0], a[1])),
    trap_if(libc::SYS_tgkill, When::Set(2), |a| signal(a[0], a[2])),
    trap(libc::SYS_rt_sigqueueinfo, |a| signal(a[0], a[1])),
    trap(libc::SYS_rt_tgsigqueueinfo, |a| signal(a[0], a[2])),
    trap_if(libc::SYS_pidfd_send_signal, When::Set(1), |a| Call::Process(ProcessCall::SignalByDescriptor { fd: a[0] as i32, signal: a[1] as i32 })),
    trap(libc::SYS_pidfd_getfd, |a| Call::Process(ProcessCall::ControlByDescriptor { fd: a[0] as i32 })),
    trap(libc::SYS_process_vm_readv, |a| control(a[0])),
    trap(libc::SYS_process_vm_writev, |a| control(a[0])),
    trap_if(libc::SYS_prlimit64, When::Set(0), |a| control(if a[2] == 0 { 0 } else { a[0] })),
    trap_if(libc::SYS_sched_setaffinity, When::Set(0), |a| control(a[0])),
    trap_if(libc::SYS_sched_setscheduler, When::Set(0), |a| control(a[0])),
    trap_if(libc::SYS_sched_setparam, When::Set(0), |a| control(a[0])),
    trap_if(libc::SYS_sched_setattr, When::Set(0), |a| control(a[0])),
    trap(libc::SYS_setpriority, |a| control_one(a[0] as u32 == 0, a[1])),
    trap(libc::SYS_ioprio_set, |a| control_one(a[0] as u32 == 1, a[1])),

    trap(libc::SYS_shmget, |a| ipc_get(IpcKind::Memory, a[0], a[1], a[2])),
    trap(libc::SYS_semget, |a| ipc_get(IpcKind::Semaphores, a[0], a[1], a[2])),
    trap(libc::SYS_msgget, |a| ipc_get(IpcKind::Queue, a[0], 0, a[1])),
    trap(libc::SYS_shmat, |a| ipc_use(IpcKind::Memory, a[0])),
    trap(libc::SYS_shmctl, |a| ipc_use(IpcKind::Memory, a[0])),
    trap(libc::SYS_semop, |a| ipc_use(IpcKind::Semaphores, a[0])),
    trap(libc::SYS_semtimedop, |a| ipc_use(IpcKind::Semaphores, a[0])),
    trap(libc::SYS_semctl, |a| ipc_use(IpcKind::Semaphores, a[0])),
    trap(libc::SYS_msgsnd, |a| ipc_use(IpcKind::Queue, a[0])),
    trap(libc::SYS_msgrcv, |a| ipc_use(IpcKind::Queue, a[0])),
    trap(libc::SYS_msgctl, |a| ipc_use(IpcKind::Queue, a[0])),
    trap(libc::SYS_mq_open, |_| Call::Forbidden("a POSIX message queue")),
    trap(libc::SYS_mq_unlink, |_| Call::Forbidden("a POSIX message queue")),

    // They would fail for want of capabilities, but unrecorded.
    trap(libc::SYS_reboot, |_| Call::Forbidden("reboot")),
    trap(libc::SYS_sethostname, |_| Call::Forbidden("sethostname")),
    trap(libc::SYS_settimeofday, |_| Call::Forbidden("the system clock")),
    trap(libc::SYS_clock_settime, |_| Call::Forbidden("the system clock")),
];
