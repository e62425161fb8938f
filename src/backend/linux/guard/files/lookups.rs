//! The calls that only look for a file. They change nothing and always go through, but a report can
//! then say which of the package's files a failed test missed in its workspace.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::trap::{PathArg, Trap, When, trap_if};
use crate::config::Folder;
use crate::sys::{Memory, Reply, UNSEEN_CHDIR};

/// Not from a descriptor, as `fstat` and walks of a tree ask.
const BY_PATH: When = When::OneOf(0, &[libc::AT_FDCWD as u32]);

/// Not `R_OK` alone, which the dynamic loader asks for in every program.
const fn not_by_the_loader(mode: u8) -> When {
    When::NoneOf(mode, &[libc::R_OK as u32])
}

/// Not `readlink`. `realpath` asks it of each part of a path, and a build would pay for thousands.
#[rustfmt::skip]
pub(in crate::backend::linux::guard) const LOOKUPS: &[Trap] = &[
    trap_if(libc::SYS_statx, BY_PATH, |g, c, a| g.look_up(c.thread, a[1])),
    trap_if(libc::SYS_newfstatat, BY_PATH, |g, c, a| g.look_up(c.thread, a[1])),
    trap_if(libc::SYS_faccessat, When::Both(&BY_PATH, &not_by_the_loader(2)), |g, c, a| g.look_up(c.thread, a[1])),
    trap_if(libc::SYS_faccessat2, BY_PATH, |g, c, a| g.look_up(c.thread, a[1])),
    trap_if(libc::SYS_chdir, When::NoneOf(1, &[UNSEEN_CHDIR]), |g, c, a| g.look_up(c.thread, a[0])),
    #[cfg(target_arch = "x86_64")]
    trap_if(libc::SYS_stat, When::Always, |g, c, a| g.look_up(c.thread, a[0])),
    #[cfg(target_arch = "x86_64")]
    trap_if(libc::SYS_lstat, When::Always, |g, c, a| g.look_up(c.thread, a[0])),
    #[cfg(target_arch = "x86_64")]
    trap_if(libc::SYS_access, not_by_the_loader(1), |g, c, a| g.look_up(c.thread, a[0])),
];

impl Guard<'_> {
    /// A path that cannot be read costs a hint at most, so it is no failure of the guard.
    fn look_up(&self, thread: i32, address: u64) -> io::Result<Reply> {
        let _ = self.note_if_missing(thread, address);
        Ok(Reply::Continue)
    }

    fn note_if_missing(&self, thread: i32, address: u64) -> io::Result<()> {
        let written = Memory(thread).string(address)?;
        let (mut path, joined) = (Path::new(OsStr::from_bytes(&written)), &mut None);
        if written.first() != Some(&b'/') {
            let folder = std::fs::read_link(PathArg::from_working_folder(thread, true).start())?;
            path = joined.insert(folder.join(path));
        }
        if matches!(self.policy.scratch_folder(path), Some((Folder::Workspace, _)))
            && !path.exists()
        {
            self.touches.note_miss(path);
        }
        Ok(())
    }
}
