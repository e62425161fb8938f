//! The system calls that the guard sees: one table, from which the filter is built and by which
//! each notification is read.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};

use crate::sys::{IpcKind, Notification};

#[cfg(target_arch = "x86_64")]
pub(super) const NATIVE_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const NATIVE_ARCH: u32 = 0xc000_00b7;

const SYS_FCHMODAT2: i64 = 452;

pub(super) enum Call {
    File(FileCall),
    Exec(PathArg),
    Net(NetCall),
    Process(ProcessCall),
    Ipc(IpcCall),
    Forbidden(&'static str),
    /// It seems to succeed, and does nothing.
    Skipped,
}

/// A path in the caller's memory, relative to one of its descriptors.
#[derive(Clone, Copy)]
pub(super) struct PathArg {
    pub folder: i32,
    pub address: u64,
    pub follow: bool,
    /// Whether a null or empty path means the descriptor itself.
    pub may_be_empty: bool,
}

pub(super) enum FileCall {
    Open {
        at: PathArg,
        flags: i32,
        mode: u32,
    },
    /// `openat2`, whose flags are in memory.
    OpenHow {
        at: PathArg,
        how: u64,
    },
    MakeFolder {
        at: PathArg,
        mode: u32,
    },
    MakeSpecial(PathArg),
    Remove {
        at: PathArg,
        is_folder: bool,
    },
    Rename {
        from: PathArg,
        to: PathArg,
        flags: u32,
    },
    Link {
        from: PathArg,
        to: PathArg,
    },
    Truncate(PathArg),
    SetAttributes {
        at: PathArg,
        mode: Option<u32>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub address: u64,
    pub length: u64,
}

pub(super) enum NetCall {
    Socket {
        domain: i32,
        kind: i32,
        protocol: i32,
    },
    Bind {
        address: Buffer,
    },
    Listen {
        fd: i32,
    },
    Connect {
        fd: i32,
        address: Buffer,
    },
    SendTo {
        fd: i32,
        data: Buffer,
        flags: i32,
        address: Buffer,
    },
    /// `count` is `None` for `sendmsg`.
    SendMessages {
        fd: i32,
        headers: u64,
        count: Option<u32>,
        flags: i32,
    },
    ReceiveFrom {
        fd: i32,
        data: Buffer,
        flags: i32,
        address: u64,
        address_length: u64,
    },
    ReceiveMessage {
        fd: i32,
        header: u64,
        flags: i32,
    },
}

pub(super) enum ProcessCall {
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

pub(super) enum IpcCall {
    Get { kind: IpcKind, key: i32, size: u64, flags: i32 },
    Use { kind: IpcKind, id: i32 },
}

/// When the filter hands a call over.
#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    /// This argument is not zero.
    Set(u8),
    /// The low half of this argument is one of these values.
    OneOf(u8, &'static [u32]),
    NoneOf(u8, &'static [u32]),
}

pub(super) struct Trap {
    pub number: i64,
    pub when: When,
    read: fn(&[u64; 6]) -> Call,
}

const fn trap(number: i64, read: fn(&[u64; 6]) -> Call) -> Trap {
    Trap { number, when: When::Always, read }
}

const fn trap_if(number: i64, when: When, read: fn(&[u64; 6]) -> Call) -> Trap {
    Trap { number, when, read }
}

const CWD: u64 = AT_FDCWD as u64;

fn followed(folder: u64, address: u64) -> PathArg {
    PathArg { folder: folder as i32, address, follow: true, may_be_empty: false }
}

fn entry(folder: u64, address: u64) -> PathArg {
    PathArg { follow: false, ..followed(folder, address) }
}

fn descriptor(fd: u64) -> PathArg {
    PathArg { may_be_empty: true, ..followed(fd, 0) }
}

fn flagged(folder: u64, address: u64, flags: u64) -> PathArg {
    let has = |flag: i32| flags as i32 & flag != 0;
    PathArg {
        follow: !has(AT_SYMLINK_NOFOLLOW),
        may_be_empty: has(AT_EMPTY_PATH) || address == 0,
        ..followed(folder, address)
    }
}

fn open(folder: u64, address: u64, flags: u64, mode: u64) -> Call {
    Call::File(FileCall::Open {
        at: followed(folder, address),
        flags: flags as i32,
        mode: mode as u32,
    })
}

fn make_folder(at: PathArg, mode: u64) -> Call {
    Call::File(FileCall::MakeFolder { at, mode: mode as u32 })
}

fn make_special(at: PathArg) -> Call {
    Call::File(FileCall::MakeSpecial(at))
}

fn remove(at: PathArg, is_folder: bool) -> Call {
    Call::File(FileCall::Remove { at, is_folder })
}

fn rename(from: PathArg, to: PathArg, flags: u64) -> Call {
    Call::File(FileCall::Rename { from, to, flags: flags as u32 })
}

fn chmod(at: PathArg, mode: u64) -> Call {
    Call::File(FileCall::SetAttributes { at, mode: Some(mode as u32) })
}

fn attributes(at: PathArg) -> Call {
    Call::File(FileCall::SetAttributes { at, mode: None })
}

fn buffer(address: u64, length: u64) -> Buffer {
    Buffer { address, length }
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

const FS_IOC_SETFLAGS: u32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
const FS_IOC_ENABLE_VERITY: u32 = 0x4080_6685;
const TIOCSTI: u32 = 0x5412;
const LOCAL_DOMAINS: &[u32] = &[libc::AF_UNIX as u32, libc::AF_NETLINK as u32, libc::AF_ALG as u32];

/// Trapped for sealed and guarded processes. The commonest come first.
#[rustfmt::skip]
pub(super) const SEALED: &[Trap] = &[
    trap(libc::SYS_openat, |a| open(a[0], a[1], a[2], a[3])),
    trap(libc::SYS_openat2, |a| Call::File(FileCall::OpenHow { at: followed(a[0], a[1]), how: a[2] })),
    trap(libc::SYS_execve, |a| Call::Exec(followed(CWD, a[0]))),
    trap(libc::SYS_execveat, |a| Call::Exec(flagged(a[0], a[1], a[4]))),

    trap_if(libc::SYS_socket, When::NoneOf(0, LOCAL_DOMAINS), |a| Call::Net(NetCall::Socket { domain: a[0] as i32, kind: a[1] as i32, protocol: a[2] as i32 })),
    trap(libc::SYS_connect, |a| Call::Net(NetCall::Connect { fd: a[0] as i32, address: buffer(a[1], a[2]) })),
    trap(libc::SYS_bind, |a| Call::Net(NetCall::Bind { address: buffer(a[1], a[2]) })),
    trap(libc::SYS_listen, |a| Call::Net(NetCall::Listen { fd: a[0] as i32 })),
    trap_if(libc::SYS_sendto, When::Set(4), |a| Call::Net(NetCall::SendTo { fd: a[0] as i32, data: buffer(a[1], a[2]), flags: a[3] as i32, address: buffer(a[4], a[5]) })),
    trap_if(libc::SYS_sendmsg, When::NoneOf(2, &[super::HANDOVER_FLAGS]), |a| Call::Net(NetCall::SendMessages { fd: a[0] as i32, headers: a[1], count: None, flags: a[2] as i32 })),
    trap(libc::SYS_sendmmsg, |a| Call::Net(NetCall::SendMessages { fd: a[0] as i32, headers: a[1], count: Some(a[2] as u32), flags: a[3] as i32 })),
    trap_if(libc::SYS_recvfrom, When::Set(4), |a| Call::Net(NetCall::ReceiveFrom { fd: a[0] as i32, data: buffer(a[1], a[2]), flags: a[3] as i32, address: a[4], address_length: a[5] })),
    trap(libc::SYS_recvmsg, |a| Call::Net(NetCall::ReceiveMessage { fd: a[0] as i32, header: a[1], flags: a[2] as i32 })),

    trap(libc::SYS_mkdirat, |a| make_folder(entry(a[0], a[1]), a[2])),
    trap(libc::SYS_mknodat, |a| make_special(entry(a[0], a[1]))),
    trap(libc::SYS_symlinkat, |a| make_special(entry(a[1], a[2]))),
    trap(libc::SYS_unlinkat, |a| remove(entry(a[0], a[1]), a[2] as i32 & AT_REMOVEDIR != 0)),
    trap(SYS_RENAMEAT, |a| rename(entry(a[0], a[1]), entry(a[2], a[3]), 0)),
    trap(libc::SYS_renameat2, |a| rename(entry(a[0], a[1]), entry(a[2], a[3]), a[4])),
    trap(libc::SYS_linkat, |a| {
        let from = PathArg { follow: a[4] as i32 & AT_SYMLINK_FOLLOW != 0, ..flagged(a[0], a[1], a[4]) };
        Call::File(FileCall::Link { from, to: entry(a[2], a[3]) })
    }),
    trap(libc::SYS_truncate, |a| Call::File(FileCall::Truncate(followed(CWD, a[0])))),
    trap(libc::SYS_fchmod, |a| chmod(descriptor(a[0]), a[1])),
    trap(libc::SYS_fchmodat, |a| chmod(followed(a[0], a[1]), a[2])),
    trap(SYS_FCHMODAT2, |a| chmod(flagged(a[0], a[1], a[3]), a[2])),
    trap(libc::SYS_fchown, |a| attributes(descriptor(a[0]))),
    trap(libc::SYS_fchownat, |a| attributes(flagged(a[0], a[1], a[4]))),
    trap(libc::SYS_utimensat, |a| attributes(flagged(a[0], a[1], a[3]))),
    trap(libc::SYS_setxattr, |a| attributes(followed(CWD, a[0]))),
    trap(libc::SYS_lsetxattr, |a| attributes(entry(CWD, a[0]))),
    trap(libc::SYS_fsetxattr, |a| attributes(descriptor(a[0]))),
    trap(libc::SYS_removexattr, |a| attributes(followed(CWD, a[0]))),
    trap(libc::SYS_lremovexattr, |a| attributes(entry(CWD, a[0]))),
    trap(libc::SYS_fremovexattr, |a| attributes(descriptor(a[0]))),
    trap_if(libc::SYS_ioctl, When::OneOf(1, &[FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_ENABLE_VERITY, TIOCSTI]), |a| match a[1] as u32 {
        TIOCSTI => Call::Forbidden("the terminal's input"),
        _ => attributes(descriptor(a[0])),
    }),
    // Agents hide their memory from debuggers, and with that their paths from the guard.
    trap_if(libc::SYS_prctl, When::OneOf(0, &[libc::PR_SET_DUMPABLE as u32]), |_| Call::Skipped),
    trap(libc::SYS_open_by_handle_at, |_| Call::Forbidden("open_by_handle_at")),
];

#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: i64 = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: i64 = 38;

/// Older spellings of the same calls.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub(super) const LEGACY: &[Trap] = &[
    trap(libc::SYS_open, |a| open(CWD, a[0], a[1], a[2])),
    trap(libc::SYS_creat, |a| open(CWD, a[0], (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, a[1])),
    trap(libc::SYS_mkdir, |a| make_folder(entry(CWD, a[0]), a[1])),
    trap(libc::SYS_mknod, |a| make_special(entry(CWD, a[0]))),
    trap(libc::SYS_symlink, |a| make_special(entry(CWD, a[1]))),
    trap(libc::SYS_unlink, |a| remove(entry(CWD, a[0]), false)),
    trap(libc::SYS_rmdir, |a| remove(entry(CWD, a[0]), true)),
    trap(libc::SYS_rename, |a| rename(entry(CWD, a[0]), entry(CWD, a[1]), 0)),
    trap(libc::SYS_link, |a| Call::File(FileCall::Link { from: entry(CWD, a[0]), to: entry(CWD, a[1]) })),
    trap(libc::SYS_chmod, |a| chmod(followed(CWD, a[0]), a[1])),
    trap(libc::SYS_chown, |a| attributes(followed(CWD, a[0]))),
    trap(libc::SYS_lchown, |a| attributes(entry(CWD, a[0]))),
    trap(libc::SYS_utime, |a| attributes(followed(CWD, a[0]))),
    trap(libc::SYS_utimes, |a| attributes(followed(CWD, a[0]))),
    trap(libc::SYS_futimesat, |a| attributes(flagged(a[0], a[1], 0))),
];
#[cfg(target_arch = "aarch64")]
pub(super) const LEGACY: &[Trap] = &[];

/// Trapped for guarded processes only.
#[rustfmt::skip]
pub(super) const GUARDED: &[Trap] = &[
    trap_if(libc::SYS_kill, When::Set(1), |a| signal(a[0], a[1])),
    trap_if(libc::SYS_tkill, When::Set(1), |a| signal(a[0], a[1])),
    trap_if(libc::SYS_tgkill, When::Set(2), |a| signal(a[0], a[2])),
    trap(libc::SYS_rt_sigqueueinfo, |a| signal(a[0], a[1])),
    trap(libc::SYS_rt_tgsigqueueinfo, |a| signal(a[0], a[2])),
    trap_if(libc::SYS_pidfd_send_signal, When::Set(1), |a| Call::Process(ProcessCall::SignalByDescriptor { fd: a[0] as i32, signal: a[1] as i32 })),
    trap(libc::SYS_pidfd_getfd, |a| Call::Process(ProcessCall::ControlByDescriptor { fd: a[0] as i32 })),
    trap_if(libc::SYS_ptrace, When::OneOf(0, &[libc::PTRACE_ATTACH as _, libc::PTRACE_SEIZE as _]), |a| control(a[1])),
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
    trap(libc::SYS_mount, |_| Call::Forbidden("mount")),
    trap(libc::SYS_umount2, |_| Call::Forbidden("umount")),
    trap(libc::SYS_move_mount, |_| Call::Forbidden("mount")),
    trap(libc::SYS_chroot, |_| Call::Forbidden("chroot")),
    trap(libc::SYS_pivot_root, |_| Call::Forbidden("pivot_root")),
    trap(libc::SYS_reboot, |_| Call::Forbidden("reboot")),
    trap(libc::SYS_sethostname, |_| Call::Forbidden("sethostname")),
    trap(libc::SYS_settimeofday, |_| Call::Forbidden("the system clock")),
    trap(libc::SYS_clock_settime, |_| Call::Forbidden("the system clock")),
];

/// Answered as if the kernel lacked them: io_uring would bypass the filter, and the keyrings hold
/// real credentials. So is every call from [`FIRST_UNKNOWN`] on, which this table cannot judge.
pub(super) const ABSENT: &[i64] =
    &[libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
pub(super) const FIRST_UNKNOWN: i64 = 463;

pub(super) fn decode(call: &Notification) -> Call {
    if call.arch == NATIVE_ARCH {
        for table in [SEALED, LEGACY, GUARDED] {
            for trap in table {
                if trap.number == call.number {
                    return (trap.read)(&call.args);
                }
            }
        }
    }
    Call::Forbidden("32-bit system calls")
}
