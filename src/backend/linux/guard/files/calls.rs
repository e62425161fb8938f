//! The calls that open, change or run files. In each row, `g` is the guard, `c` the call and `a` its
//! arguments.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};

use super::on_behalf::How;
use crate::backend::linux::guard::trap::{PathArg, Trap, When, trap, trap_if};
use crate::sys::Notification;

const SYS_FCHMODAT2: i64 = 452;
const CWD: u64 = AT_FDCWD as u64;

fn followed(call: &Notification, folder: u64, address: u64) -> PathArg {
    PathArg {
        thread: call.thread,
        folder: folder as i32,
        address,
        follow: true,
        may_be_empty: false,
    }
}

fn entry(call: &Notification, folder: u64, address: u64) -> PathArg {
    PathArg { follow: false, ..followed(call, folder, address) }
}

fn descriptor(call: &Notification, fd: u64) -> PathArg {
    PathArg { may_be_empty: true, ..followed(call, fd, 0) }
}

fn flagged(call: &Notification, folder: u64, address: u64, flags: u64) -> PathArg {
    let has = |flag: i32| flags as i32 & flag != 0;
    PathArg {
        follow: !has(AT_SYMLINK_NOFOLLOW),
        may_be_empty: has(AT_EMPTY_PATH) || address == 0,
        ..followed(call, folder, address)
    }
}

/// Harmless, and so common that the filter lets them through: the flags of descriptors, what
/// `isatty`, a prompt and a shell ask of a terminal, and cloning into a file that is open to write.
#[rustfmt::skip]
const COMMON_IOCTLS: &[u32] = &[
    libc::FIONBIO as u32, libc::FIONREAD as u32, libc::FIOCLEX as u32, libc::FIONCLEX as u32,
    libc::TCGETS as u32, libc::TCGETS2 as u32, libc::TIOCGWINSZ as u32, libc::TIOCGPGRP as u32, libc::TIOCSPGRP as u32,
    libc::TCSETS as u32, libc::TCSETSW as u32, libc::TCSETSF as u32, libc::TIOCOUTQ as u32, libc::FICLONE as u32,
];
const TIOCSTI: u32 = 0x5412;

#[rustfmt::skip]
pub(in crate::backend::linux::guard) const FILES: &[Trap] = &[
    trap(libc::SYS_openat, |g, c, a| g.open(c, followed(c, a[0], a[1]), How { flags: a[2] as i32, mode: a[3] as u32 })),
    trap(libc::SYS_openat2, |g, c, a| g.openat2(c, followed(c, a[0], a[1]), a[2])),
    trap(libc::SYS_execve, |g, c, a| g.exec(c, followed(c, CWD, a[0]))),
    trap(libc::SYS_execveat, |g, c, a| g.exec(c, flagged(c, a[0], a[1], a[4]))),

    trap(libc::SYS_mkdirat, |g, c, a| g.make_folder(entry(c, a[0], a[1]), a[2] as u32)),
    trap(libc::SYS_mknodat, |g, c, a| g.make_node(entry(c, a[0], a[1]), a[2] as u32)),
    trap(libc::SYS_symlinkat, |g, c, a| g.make_link(entry(c, a[1], a[2]), a[0])),
    trap(libc::SYS_unlinkat, |g, c, a| g.remove(entry(c, a[0], a[1]), a[2] as i32 & AT_REMOVEDIR != 0)),
    trap(SYS_RENAMEAT, |g, c, a| g.rename(entry(c, a[0], a[1]), entry(c, a[2], a[3]), 0)),
    trap(libc::SYS_renameat2, |g, c, a| g.rename(entry(c, a[0], a[1]), entry(c, a[2], a[3]), a[4] as u32)),
    trap(libc::SYS_linkat, |g, c, a| {
        let from = PathArg { follow: a[4] as i32 & AT_SYMLINK_FOLLOW != 0, ..flagged(c, a[0], a[1], a[4]) };
        g.link(from, entry(c, a[2], a[3]))
    }),
    trap(libc::SYS_truncate, |g, c, a| g.truncate(followed(c, CWD, a[0]), a[1] as i64)),
    trap(libc::SYS_fchmod, |g, c, a| g.set_attributes(descriptor(c, a[0]), Some(a[1] as u32))),
    trap(libc::SYS_fchmodat, |g, c, a| g.set_attributes(followed(c, a[0], a[1]), Some(a[2] as u32))),
    trap(SYS_FCHMODAT2, |g, c, a| g.set_attributes(flagged(c, a[0], a[1], a[3]), Some(a[2] as u32))),
    trap(libc::SYS_fchown, |g, c, a| g.set_attributes(descriptor(c, a[0]), None)),
    trap(libc::SYS_fchownat, |g, c, a| g.set_attributes(flagged(c, a[0], a[1], a[4]), None)),
    trap(libc::SYS_utimensat, |g, c, a| g.set_attributes(flagged(c, a[0], a[1], a[3]), None)),
    trap(libc::SYS_setxattr, |g, c, a| g.set_attributes(followed(c, CWD, a[0]), None)),
    trap(libc::SYS_lsetxattr, |g, c, a| g.set_attributes(entry(c, CWD, a[0]), None)),
    trap(libc::SYS_fsetxattr, |g, c, a| g.set_attributes(descriptor(c, a[0]), None)),
    trap(libc::SYS_removexattr, |g, c, a| g.set_attributes(followed(c, CWD, a[0]), None)),
    trap(libc::SYS_lremovexattr, |g, c, a| g.set_attributes(entry(c, CWD, a[0]), None)),
    trap(libc::SYS_fremovexattr, |g, c, a| g.set_attributes(descriptor(c, a[0]), None)),
    trap_if(libc::SYS_ioctl, When::NoneOf(1, COMMON_IOCTLS), |g, c, a| match a[1] as u32 {
        TIOCSTI => g.forbid(c.thread, "the terminal's input"),
        request => g.ioctl(descriptor(c, a[0]), request, a[2]),
    }),
    trap(libc::SYS_open_by_handle_at, |g, c, _| g.forbid(c.thread, "open_by_handle_at")),
];

#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: i64 = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: i64 = 38;

/// Older spellings of the same calls.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub(in crate::backend::linux::guard) const LEGACY: &[Trap] = &[
    trap(libc::SYS_open, |g, c, a| g.open(c, followed(c, CWD, a[0]), How { flags: a[1] as i32, mode: a[2] as u32 })),
    trap(libc::SYS_creat, |g, c, a| g.open(c, followed(c, CWD, a[0]), How { flags: libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, mode: a[1] as u32 })),
    trap(libc::SYS_mkdir, |g, c, a| g.make_folder(entry(c, CWD, a[0]), a[1] as u32)),
    trap(libc::SYS_mknod, |g, c, a| g.make_node(entry(c, CWD, a[0]), a[1] as u32)),
    trap(libc::SYS_symlink, |g, c, a| g.make_link(entry(c, CWD, a[1]), a[0])),
    trap(libc::SYS_unlink, |g, c, a| g.remove(entry(c, CWD, a[0]), false)),
    trap(libc::SYS_rmdir, |g, c, a| g.remove(entry(c, CWD, a[0]), true)),
    trap(libc::SYS_rename, |g, c, a| g.rename(entry(c, CWD, a[0]), entry(c, CWD, a[1]), 0)),
    trap(libc::SYS_link, |g, c, a| g.link(entry(c, CWD, a[0]), entry(c, CWD, a[1]))),
    trap(libc::SYS_chmod, |g, c, a| g.set_attributes(followed(c, CWD, a[0]), Some(a[1] as u32))),
    trap(libc::SYS_chown, |g, c, a| g.set_attributes(followed(c, CWD, a[0]), None)),
    trap(libc::SYS_lchown, |g, c, a| g.set_attributes(entry(c, CWD, a[0]), None)),
    trap(libc::SYS_utime, |g, c, a| g.set_attributes(followed(c, CWD, a[0]), None)),
    trap(libc::SYS_utimes, |g, c, a| g.set_attributes(followed(c, CWD, a[0]), None)),
    trap(libc::SYS_futimesat, |g, c, a| g.set_attributes(flagged(c, a[0], a[1], 0), None)),
];
#[cfg(target_arch = "aarch64")]
pub(in crate::backend::linux::guard) const LEGACY: &[Trap] = &[];
