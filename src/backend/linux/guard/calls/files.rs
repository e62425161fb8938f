//! The calls that open, change or run files.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};

use super::{Call, Trap, When, trap, trap_if};

const SYS_FCHMODAT2: i64 = 452;

/// A path in the caller's memory, relative to one of its descriptors.
#[derive(Clone, Copy)]
pub(crate) struct PathArg {
    pub folder: i32,
    pub address: u64,
    pub follow: bool,
    /// Whether a null or empty path means the descriptor itself.
    pub may_be_empty: bool,
}

impl PathArg {
    /// For a path that the guard has read already, and that starts at the working folder.
    pub const fn from_working_folder(follow: bool) -> Self {
        Self { folder: AT_FDCWD, address: 0, follow, may_be_empty: false }
    }

    /// The link in `/proc` to where a relative path starts.
    pub fn start(&self, thread: i32) -> String {
        match self.folder {
            AT_FDCWD => format!("/proc/{thread}/cwd"),
            fd => format!("/proc/{thread}/fd/{fd}"),
        }
    }
}

pub(crate) enum FileCall {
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
    /// `mknod`, whose mode also holds the kind of file.
    MakeNode {
        at: PathArg,
        mode: u32,
    },
    /// `symlink`. The content is a string in memory.
    MakeLink {
        at: PathArg,
        content: u64,
    },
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
    Truncate {
        at: PathArg,
        length: i64,
    },
    Ioctl {
        at: PathArg,
        request: u32,
        argument: u64,
    },
    SetAttributes {
        at: PathArg,
        mode: Option<u32>,
    },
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

fn make_node(at: PathArg, mode: u64) -> Call {
    Call::File(FileCall::MakeNode { at, mode: mode as u32 })
}

fn make_link(at: PathArg, content: u64) -> Call {
    Call::File(FileCall::MakeLink { at, content })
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
pub(super) const FILES: &[Trap] = &[
    trap(libc::SYS_openat, |a| open(a[0], a[1], a[2], a[3])),
    trap(libc::SYS_openat2, |a| Call::File(FileCall::OpenHow { at: followed(a[0], a[1]), how: a[2] })),
    trap(libc::SYS_execve, |a| Call::Exec(followed(CWD, a[0]))),
    trap(libc::SYS_execveat, |a| Call::Exec(flagged(a[0], a[1], a[4]))),

    trap(libc::SYS_mkdirat, |a| make_folder(entry(a[0], a[1]), a[2])),
    trap(libc::SYS_mknodat, |a| make_node(entry(a[0], a[1]), a[2])),
    trap(libc::SYS_symlinkat, |a| make_link(entry(a[1], a[2]), a[0])),
    trap(libc::SYS_unlinkat, |a| remove(entry(a[0], a[1]), a[2] as i32 & AT_REMOVEDIR != 0)),
    trap(SYS_RENAMEAT, |a| rename(entry(a[0], a[1]), entry(a[2], a[3]), 0)),
    trap(libc::SYS_renameat2, |a| rename(entry(a[0], a[1]), entry(a[2], a[3]), a[4])),
    trap(libc::SYS_linkat, |a| {
        let from = PathArg { follow: a[4] as i32 & AT_SYMLINK_FOLLOW != 0, ..flagged(a[0], a[1], a[4]) };
        Call::File(FileCall::Link { from, to: entry(a[2], a[3]) })
    }),
    trap(libc::SYS_truncate, |a| Call::File(FileCall::Truncate { at: followed(CWD, a[0]), length: a[1] as i64 })),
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
    trap_if(libc::SYS_ioctl, When::NoneOf(1, COMMON_IOCTLS), |a| match a[1] as u32 {
        TIOCSTI => Call::Forbidden("the terminal's input"),
        request => Call::File(FileCall::Ioctl { at: descriptor(a[0]), request, argument: a[2] }),
    }),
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
    trap(libc::SYS_mknod, |a| make_node(entry(CWD, a[0]), a[1])),
    trap(libc::SYS_symlink, |a| make_link(entry(CWD, a[1]), a[0])),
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
