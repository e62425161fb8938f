//! The descriptors through which tests use SQLite databases. They get numbers from a range that few
//! programs reach, so the filter can trap their reads, locks and writes, and nobody else's.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::PathBuf;

use super::on_behalf::How;
use super::private_copy::{copy_of, open};
use crate::audit::sqlite_file::{WAL, beside, close};
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::trap::{Trap, When, trap_if};
use crate::sqlite::Database;
use crate::sys::{Memory, Notification, Reply, procfs};

/// It ends at the usual limit on open files.
const LENT: Range<u32> = 768..1024;
/// A number is used only while this many lower ones are free. The kernel gives out the lowest, so no
/// other thread gets the same one meanwhile.
const HEADROOM: usize = 64;
const LARGEST_PAGE: u64 = 1 << 16;

const IS_LENT: When = When::Between(0, LENT.start, LENT.end);
const LOCKS: &[u32] =
    &[libc::F_SETLK as _, libc::F_SETLKW as _, libc::F_OFD_SETLK as _, libc::F_OFD_SETLKW as _];

#[rustfmt::skip]
pub(in crate::backend::linux::guard) const DATABASES: &[Trap] = &[
    trap_if(libc::SYS_pread64, When::Both(&IS_LENT, &When::OneOf(2, &[100])), |g, c, a| g.use_lent(c, a[0], Use::ReadHeader)),
    trap_if(libc::SYS_fcntl, When::Both(&IS_LENT, &When::OneOf(1, LOCKS)), |g, c, a| {
        // A `flock` begins with its type.
        let [start] = Memory(c.thread).words(a[2])?;
        g.use_lent(c, a[0], Use::Lock((start as i16).into()))
    }),
    trap_if(libc::SYS_pwrite64, IS_LENT, |g, c, a| g.use_lent(c, a[0], Use::Write { address: a[1], length: a[2], offset: a[3] })),
    trap_if(libc::SYS_mmap, When::Between(4, LENT.start, LENT.end), |g, c, a| g.use_lent(c, a[4], Use::Map)),
];

#[derive(Clone, Copy)]
enum Use {
    /// The first thing that SQLite does once it has noted the inode, even if it never locks.
    ReadHeader,
    Lock(i32),
    Write {
        address: u64,
        length: u64,
        offset: u64,
    },
    Map,
}

impl Guard<'_> {
    /// Answers an `open` with this file.
    pub(super) fn lend(&self, call: &Notification, file: File, how: How) -> io::Result<Reply> {
        let used = procfs::descriptors(call.thread);
        let is_safe = |&number: &i32| {
            used.iter().filter(|&&other| other < number).count() + HEADROOM <= number as usize
        };
        let free = LENT.rev().map(|it| it as i32).find(|it| !used.contains(it)).filter(is_safe);
        let close_on_exec = how.has(libc::O_CLOEXEC);
        let lent = free.map(|_| self.listener.inject_as(call, file.as_fd(), free, close_on_exec));
        close(file);
        match lent {
            Some(Ok(number)) => Ok(Reply::Return(number)),
            _ if !self.listener.is_waiting(call) => Ok(Reply::Fail(libc::ESRCH)),
            _ => Err(io::Error::other(format!(
                "the program has too many files open, or may have fewer than {}",
                LENT.end
            ))),
        }
    }

    fn use_lent(&self, call: &Notification, fd: u64, usage: Use) -> io::Result<Reply> {
        let databases = &mut *self.launch.sqlite.lock();
        let Some(file) = (!databases.is_empty()).then(|| file_of(call.thread, fd as i32)).flatten()
        else {
            return Ok(Reply::Continue);
        };
        let is_log = |it: &Database| it.copy_path().is_some_and(|copy| beside(copy, WAL) == file);
        let mut newest_first = databases.iter_mut().rev();
        let Some(database) = newest_first.find(|it| it.is_read_through(&file) || is_log(it)) else {
            return Ok(Reply::Continue);
        };
        match usage {
            // Without `pread`, SQLite first shows itself by a lock, and that on any thread.
            Use::Lock(_) => database.unproven.clear(),
            _ => drop(database.unproven.remove(&call.thread)),
        }
        let to_log = is_log(database);
        if !to_log && database.copy_path() != Some(&file) {
            match (usage, &database.copy) {
                // SQLite then reads instead. A mapping would go on showing the real file.
                (Use::Map, None) => return Ok(Reply::Fail(libc::ENODEV)),
                (Use::ReadHeader | Use::Lock(libc::F_RDLCK | libc::F_UNLCK), None) => {
                    return Ok(Reply::Continue);
                }
                // It has read what another process has changed since, and must begin again.
                (Use::Lock(libc::F_WRLCK), Some(copy)) if copy.is_written => {
                    return Ok(Reply::Fail(libc::EAGAIN));
                }
                _ => {}
            }
            if let Err(error) = self.swap_in_copy(call, database) {
                return Ok(self.refuse_copy(call, database, error));
            }
        }
        match (usage, &mut database.copy) {
            (Use::Lock(libc::F_UNLCK), Some(copy)) => copy.note_unlock()?,
            (Use::Write { address, length: length @ 1..=LARGEST_PAGE, offset }, Some(copy)) => {
                let bytes = Memory(call.thread).read(address, length as usize)?;
                copy.note_write(to_log, (offset, &bytes), &|| self.family.actor(call.thread))?;
            }
            _ => {}
        }
        Ok(Reply::Continue)
    }

    /// Swaps all of the caller's descriptors at once, since the connections of one process share
    /// their locks. Gives the copy's path.
    pub(super) fn swap_in_copy(
        &self,
        call: &Notification,
        database: &mut Database,
    ) -> io::Result<PathBuf> {
        let copy = copy_of(database)?;
        let is_real = |(_, file): &(_, PathBuf)| *file != copy && database.is_read_through(file);
        for (number, _) in lent_to(call.thread).filter(is_real) {
            let file = open(&copy, How { flags: libc::O_RDWR, mode: 0 })?;
            let swapped = self.listener.inject_as(call, file.as_fd(), Some(number), true);
            close(file);
            if self.listener.is_waiting(call) {
                swapped?;
            }
        }
        Ok(copy)
    }
}

/// The thread's descriptors in the range, with their files.
pub(super) fn lent_to(thread: i32) -> impl Iterator<Item = (i32, PathBuf)> {
    let lent = procfs::descriptors(thread).into_iter().filter(|&fd| LENT.contains(&(fd as u32)));
    lent.filter_map(move |fd| Some((fd, file_of(thread, fd)?)))
}

fn file_of(thread: i32, fd: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{thread}/fd/{fd}")).ok()
}
