//! The descriptors through which tests use SQLite databases. They get numbers from a range that few
//! programs reach, so the filter can trap their reads, locks and writes, and nobody else's.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::PathBuf;

use super::on_behalf::How;
use super::private_copy::{copy_of, open};
use crate::audit::sqlite_file::bytes::FILE_HEADER;
use crate::audit::sqlite_file::{WAL, beside, close};
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::trap::{Trap, When, trap_if};
use crate::sqlite::{Database, Origin, WHOLE};
use crate::sys::{Memory, Notification, Reply, procfs};

/// It ends at the usual limit on open files.
const LENT: Range<u32> = 768..1024;
/// Every read of these is trapped, so they can stand for a copy that is not whole yet.
const WATCHED: Range<u32> = LENT.start..LENT.start + 64;
/// A number is used only while this many lower ones are free. The kernel gives out the lowest, so no
/// other thread gets the same one meanwhile.
const HEADROOM: usize = 64;
const LARGEST_PAGE: u64 = 1 << 16;

const IS_LENT: When = When::Between(0, LENT.start, LENT.end);
const IS_WATCHED: When = When::Between(0, WATCHED.start, WATCHED.end);
/// The first thing that SQLite does once it has noted the inode, even if it never locks.
const READS_HEADER: When = When::Both(&IS_LENT, &When::OneOf(2, &[FILE_HEADER as u32]));
const LOCKS: &[u32] =
    &[libc::F_SETLK as _, libc::F_SETLKW as _, libc::F_OFD_SETLK as _, libc::F_OFD_SETLKW as _];

#[rustfmt::skip]
pub(in crate::backend::linux::guard) const DATABASES: &[Trap] = &[
    trap_if(libc::SYS_pread64, When::Either(&IS_WATCHED, &READS_HEADER), |g, c, a| g.use_lent(c, a[0], Use::Read { length: a[2], offset: a[3] })),
    trap_if(libc::SYS_fcntl, When::Both(&IS_LENT, &When::OneOf(1, LOCKS)), |g, c, a| {
        // A `flock` begins with its type.
        let [start] = Memory(c.thread).words(a[2])?;
        g.use_lent(c, a[0], Use::Lock((start as i16).into()))
    }),
    trap_if(libc::SYS_pwrite64, IS_LENT, |g, c, a| g.use_lent(c, a[0], Use::Write { address: a[1], length: a[2], offset: a[3] })),
    trap_if(libc::SYS_mmap, When::Between(4, LENT.start, LENT.end), |g, c, a| g.use_lent(c, a[4], Use::Map)),
    trap_if(libc::SYS_fsync, IS_LENT, |g, c, a| g.use_lent(c, a[0], Use::Flush)),
    trap_if(libc::SYS_fdatasync, IS_LENT, |g, c, a| g.use_lent(c, a[0], Use::Flush)),
];

#[derive(Clone, Copy)]
enum Use {
    Read { length: u64, offset: u64 },
    Lock(i32),
    Write { address: u64, length: u64, offset: u64 },
    Map,
    Flush,
}

impl Guard<'_> {
    /// Answers an `open` with this file.
    pub(super) fn lend(
        &self,
        call: &Notification,
        file: File,
        how: How,
        is_watched: bool,
    ) -> io::Result<Reply> {
        let used = procfs::descriptors(call.thread);
        let is_safe = |&number: &i32| {
            used.iter().filter(|&&other| other < number).count() + HEADROOM <= number as usize
        };
        let mut free = LENT.map(|it| it as i32).filter(|it| !used.contains(it)).filter(is_safe);
        let free = if is_watched { free.next() } else { free.next_back() };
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
        let may_matter = |database: &Database| match usage {
            Use::Read { length, offset } if length != FILE_HEADER as u64 => {
                database.lacks(offset..offset.saturating_add(length))
            }
            _ => true,
        };
        let file = databases.iter().any(may_matter).then(|| file_of(call.thread, fd as i32));
        let Some(file) = file.flatten() else {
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
                (
                    Use::Read { .. } | Use::Flush | Use::Lock(libc::F_RDLCK | libc::F_UNLCK),
                    None,
                ) => {
                    return Ok(Reply::Continue);
                }
                // It has read what another process has changed since, and must begin again.
                (Use::Lock(libc::F_WRLCK), Some(copy)) if copy.is_written => {
                    return Ok(Reply::Fail(libc::EAGAIN));
                }
                _ => {}
            }
            let swapped = self.swap_in_copy(call, database).and_then(|_| match usage {
                Use::Read { .. } => Ok(()),
                // It does not use `pread`, so its reads cannot be made to wait.
                _ => database.complete_copy(),
            });
            if let Err(error) = swapped {
                return Ok(self.refuse_copy(call, database, error));
            }
        }
        let Some(copy) = &mut database.copy else { return Ok(Reply::Continue) };
        let done = match usage {
            Use::Read { length, offset } if !to_log => {
                copy.fetch(offset..offset.saturating_add(length))
            }
            Use::Map if copy.lacks(WHOLE) => return Ok(Reply::Fail(libc::ENODEV)),
            // It would write out the whole copy, which goes with the test.
            Use::Flush if database.origin == Origin::Real => return Ok(Reply::Return(0)),
            Use::Lock(libc::F_UNLCK) => copy.note_unlock(),
            Use::Write { address, length: length @ 1..=LARGEST_PAGE, offset } => {
                let bytes = Memory(call.thread).read(address, length as usize)?;
                copy.note_write(to_log, (offset, &bytes), &|| self.family.actor(call.thread))
            }
            Use::Write { .. } => copy.complete(),
            _ => Ok(()),
        };
        Ok(done.map_or_else(|error| self.refuse_copy(call, database, error), |()| Reply::Continue))
    }

    /// Swaps all of the caller's descriptors at once, since the connections of one process share
    /// their locks. Gives the copy's path.
    pub(super) fn swap_in_copy(
        &self,
        call: &Notification,
        database: &mut Database,
    ) -> io::Result<PathBuf> {
        let copy = copy_of(database)?;
        for (number, file) in lent_to(call.thread) {
            if file == copy || !database.is_read_through(&file) {
                continue;
            }
            if !WATCHED.contains(&(number as u32)) && database.lacks(WHOLE) {
                database.complete_copy()?;
            }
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
