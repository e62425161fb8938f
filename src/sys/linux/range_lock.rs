//! Shared locks on single bytes of a file or folder. They belong to the open file, so two holders
//! in one process see each other, and the kernel releases them however a process ends.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::checked;
use super::plain::Plain;

pub(crate) struct RangeLocks(pub File);

impl RangeLocks {
    pub fn lock(&self, byte: i64) -> io::Result<()> {
        self.request(libc::F_OFD_SETLK, libc::F_RDLCK, byte).map(drop)
    }

    pub fn unlock(&self, byte: i64) -> io::Result<()> {
        self.request(libc::F_OFD_SETLK, libc::F_UNLCK, byte).map(drop)
    }

    /// Whether another holder has locked exactly this byte.
    pub fn is_locked_by_another(&self, byte: i64) -> bool {
        self.request(libc::F_OFD_GETLK, libc::F_WRLCK, byte).is_ok_and(|found| {
            i32::from(found.l_type) != libc::F_UNLCK && (found.l_start, found.l_len) == (byte, 1)
        })
    }

    fn request(&self, command: i32, kind: i32, byte: i64) -> io::Result<libc::flock> {
        let mut lock =
            libc::flock { l_type: kind as i16, l_start: byte, l_len: 1, ..Plain::zeroed() };
        // SAFETY: these commands read and write one `flock`.
        checked(unsafe { libc::fcntl(self.0.as_raw_fd(), command, &mut lock) }).map(|_| lock)
    }
}
