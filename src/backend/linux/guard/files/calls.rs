//! The calls that open, change or run files. In each row, `g` is the guard, `c` the call and `a` its
//! arguments.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};

use crate::backend::linux::guard::trap::{PathArg, Trap, When, trap, trap_if};

const SYS_FCHMODAT2: i64 = 452;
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
    trap(libc::SYS_openat, |g, c, a| g.open(c, followed(a[0], a[1]), a[2] as i32, a[3] as u32)),
    trap(libc::SYS_openat2, |g, c, a| g.open_how(c, followed(a[0], a[1]), a[2])),
    trap(libc::SYS_execve, |g, c, a| g.exec(c, followed(CWD, a[0]))),
    trap(libc::SYS_execveat, |g, c, a| g.exec(c, flagged(a[0], a[1], a[4]))),

    trap(libc::SYS_mkdirat, |g, c, a| g.make_folder(c.thread, entry(a[0], a[1]), a[2] as u32)),
    trap(libc::SYS_mknodat, |g, c, a| g.make_node(c.thread, entry(a[0], a[1]), a[2] as u32)),
    trap(libc::SYS_symlinkat, |g, c, a| g.make_link(c.thread, entry(a[1], a[2]), a[0])),
    trap(libc::SYS_unlinkat, |g, c, a| g.remove(c.thread, entry(a[0], a[1]), a[2] as i32 & AT_REMOVEDIR != 0)),
    trap(SYS_RENAMEAT, |g, c, a| g.rename(c.thread, entry(a[0], a[1]), entry(a[2], a[3]), 0)),
    trap(libc::SYS_renameat2, |g, c, a| g.rename(c.thread, entry(a[0], a[1]), entry(a[2], a[3]), a[4] as u32)),
    trap(libc::SYS_linkat, |g, c, a| {
        let from = PathArg { follow: a[4] as i32 & AT_SYMLINK_FOLLOW != 0, ..flagged(a[0], a[1], a[4]) };
        g.link(c.thread, from, entry(a[2], a[3]))
    }),
    trap(libc::SYS_truncate, |g, c, a| g.truncate(c.thread, followed(CWD, a[0]), a[1] as i64)),
    trap(libc::SYS_fchmod, |g, c, a| g.set_attributes(c.thread, descriptor(a[0]), Some(a[1] as u32))),
    trap(libc::SYS_fchmodat, |g, c, a| g.set_attributes(c.thread, followed(a[0], a[1]), Some(a[2] as u32))),
    trap(SYS_FCHMODAT2, |g, c, a| g.set_attributes(c.thread, flagged(a[0], a[1], a[3]), Some(a[2] as u32))),
    trap(libc::SYS_fchown, |g, c, a| g.set_attributes(c.thread, descriptor(a[0]), None)),
    trap(libc::SYS_fchownat, |g, c, a| g.set_attributes(c.thread, flagged(a[0], a[1], a[4]), None)),
    trap(libc::SYS_utimensat, |g, c, a| g.set_attributes(c.thread, flagged(a[0], a[1], a[3]), None)),
    trap(libc::SYS_setxattr, |g, c, a| g.set_attributes(c.thread, followed(CWD, a[0]), None)),
    trap(libc::SYS_lsetxattr, |g, c, a| g.set_attributes(c.thread, entry(CWD, a[0]), None)),
    trap(libc::SYS_fsetxattr, |g, c, a| g.set_attributes(c.thread, descriptor(a[0]), None)),
    trap(libc::SYS_removexattr, |g, c, a| g.set_attributes(c.thread, followed(CWD, a[0]), None)),
    trap(libc::SYS_lremovexattr, |g, c, a| g.set_attributes(c.thread, entry(CWD, a[0]), None)),
    trap(libc::SYS_fremovexattr, |g, c, a| g.set_attributes(c.thread, descriptor(a[0]), None)),
    trap_if(libc::SYS_ioctl, When::NoneOf(1, COMMON_IOCTLS), |g, c, a| match a[1] as u32 {
        TIOCSTI => g.forbid(c.thread, "the terminal's input"),
        request => g.ioctl(c.thread, descriptor(a[0]), request, a[2]),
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
    trap(libc::SYS_open, |g, c, a| g.open(c, followed(CWD, a[0]), a[1] as i32, a[2] as u32)),
    trap(libc::SYS_creat, |g, c, a| g.open(c, followed(CWD, a[0]), libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, a[1] as u32)),
    trap(libc::SYS_mkdir, |g, c, a| g.make_folder(c.thread, entry(CWD, a[0]), a[1] as u32)),
    trap(libc::SYS_mknod, |g, c, a| g.make_node(c.thread, entry(CWD, a[0]), a[1] as u32)),
    trap(libc::SYS_symlink, |g, c, a| g.make_link(c.thread, entry(CWD, a[1]), a[0])),
    trap(libc::SYS_unlink, |g, c, a| g.remove(c.thread, entry(CWD, a[0]), false)),
    trap(libc::SYS_rmdir, |g, c, a| g.remove(c.thread, entry(CWD, a[0]), true)),
    trap(libc::SYS_rename, |g, c, a| g.rename(c.thread, entry(CWD, a[0]), entry(CWD, a[1]), 0)),
    trap(libc::SYS_link, |g, c, a| g.link(c.thread, entry(CWD, a[0]), entry(CWD, a[1]))),
    trap(libc::SYS_chmod, |g, c, a| g.set_attributes(c.thread, followed(CWD, a[0]), Some(a[1] as u32))),
    trap(libc::SYS_chown, |g, c, a| g.set_attributes(c.thread, followed(CWD, a[0]), None)),
    trap(libc::SYS_lchown, |g, c, a| g.set_attributes(c.thread, entry(CWD, a[0]), None)),
    trap(libc::SYS_utime, |g, c, a| g.set_attributes(c.thread, followed(CWD, a[0]), None)),
    trap(libc::SYS_utimes, |g, c, a| g.set_attributes(c.thread, followed(CWD, a[0]), None)),
    trap(libc::SYS_futimesat, |g, c, a| g.set_attributes(c.thread, flagged(a[0], a[1], 0), None)),
];
#[cfg(target_arch = "aarch64")]
pub(in crate::backend::linux::guard) const LEGACY: &[Trap] = &[];
