//! Shared locks on single bytes of a file or folder. They belong to the open file, so two holders
//! in one process see each other, and the kernel releases them however a process ends.

use std::fs::File;
use std::io;
use std::mem::zeroed;
use std::os::fd::AsRawFd;

use super::checked;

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
        // SAFETY: the structure holds only numbers, and the kernel writes nothing outside it.
        unsafe {
            let mut lock: libc::flock = zeroed();
            (lock.l_type, lock.l_start, lock.l_len) = (kind as i16, byte, 1);
            checked(libc::fcntl(self.0.as_raw_fd(), command, &mut lock)).map(|_| lock)
        }
    }
}
