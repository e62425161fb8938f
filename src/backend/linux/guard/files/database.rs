//! Opens SQLite databases: a private copy in place of a real one, and a watched file in a fixture.
//!
//! SQLite refuses to write unless its descriptor, as it was just after the open, had the inode that
//! the path has. The guard does not see `stat`. So SQLite first gets the real file, read-only, and
//! that descriptor is swapped for the copy's when it is used. See [`super::lent`].

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{O_ACCMODE, O_APPEND, O_CLOEXEC, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDWR, O_TRUNC};
use rustix::fs::FileType;

use super::gate::Edit;
use super::lent::lent_to;
use super::on_behalf::{Caller, How};
use super::private_copy::{begin_copy, copy_of, open};
use crate::audit::sqlite_file::bytes::{read_header, uses_wal};
use crate::audit::sqlite_file::{JOURNAL, WAL, beside, close};
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::policy::{Change, Read};
use crate::backend::linux::guard::resolve::Target;
use crate::config::{Folder, Part, switched_off};
use crate::model::{Action, Attempt, Effect, Ledger};
use crate::sqlite::{Database, Origin, WHOLE};
use crate::sys::{Notification, Reply};

const MAGIC: &[u8] = b"SQLite format 3\0";
/// A larger file is read where it is until a write begins, or in WAL mode is copied gradually. A
/// smaller one is copied at once, so that a test's long read cannot hold up the file's owner.
const LARGEST_COPIED_EARLY: u64 = 8 << 20;

/// Who opens a file, as far as the flags tell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opener {
    Sqlite,
    /// It reads and writes in place, as another implementation of SQLite would.
    Stranger,
}

impl Opener {
    pub fn of(how: How) -> Option<Self> {
        let access = how.flags & O_ACCMODE;
        if how.flags & (O_TRUNC | O_APPEND | O_DIRECTORY | O_NONBLOCK) != 0 {
            None
        } else if how.has(O_NOFOLLOW | O_CLOEXEC) && access != libc::O_WRONLY {
            Some(Self::Sqlite)
        } else {
            (access == O_RDWR).then_some(Self::Stranger)
        }
    }
}

impl Guard<'_> {
    /// `None` if the target is no database that the guard stands in for, nor a journal of one.
    pub(super) fn open_database(
        &mut self,
        call: &Notification,
        target: &Target,
        how: How,
        opener: Opener,
    ) -> Option<Reply> {
        let databases = &mut *self.launch.sqlite.lock();
        if let Some((database, suffix)) = owner_of(databases, target) {
            let opened = self.open_beside(call, database, suffix, how);
            return Some(opened.unwrap_or_else(|error| self.refuse_copy(call, database, error)));
        }
        if how.has(libc::O_EXCL) && target.exists() {
            return None;
        }
        let index = databases.iter().position(|it| it.is_at(&target.path)).or_else(|| {
            let (origin, is_permitted) =
                self.origin_of(target, opener).filter(|_| is_database(&target.path))?;
            databases.push(self.launch.sqlite.database(&target.path, origin, is_permitted));
            Some(databases.len() - 1)
        })?;
        let database = &mut databases[index];
        if opener == Opener::Stranger && database.is_fixture() {
            return None;
        }
        match self.open_itself(call, database, target, how, opener) {
            Ok(reply) => Some(reply),
            // It is then judged as any other file of the scratch area.
            Err(_) if database.is_fixture() => {
                databases.remove(index);
                None
            }
            // It reads the real file, as it would have.
            Err(_) if !how.has(O_RDWR) && database.copy.is_none() => None,
            Err(error) => Some(self.refuse_copy(call, database, error)),
        }
    }

    /// Also says whether every change to it is permitted.
    fn origin_of(&self, target: &Target, opener: Opener) -> Option<(Origin, bool)> {
        let (path, is_sealed) = (&target.path, self.policy.is_sealed());
        if target.kind != FileType::RegularFile || switched_off(Part::Writes) {
            return None;
        }
        if let Some((folder, _)) = self.policy.scratch_folder(path) {
            // One that has changed already is reported as a file.
            let is_unchanged = |suffix| (self.launch.is_unchanged)(&beside(path, suffix));
            let is_fixture = opener == Opener::Sqlite
                && folder != Folder::Temp
                && ["", WAL].into_iter().all(is_unchanged);
            return is_fixture.then(|| (Origin::Fixture, self.policy.allows_write(path, false)));
        }
        let is_real = match self.rule_on(&Edit::new(Attempt::Write, target)) {
            // The seal fails a run only for an audited source, which stays closed.
            Change::Refuse { fails } => !(is_sealed && fails),
            Change::Allow => is_sealed && self.was_there_before(path),
            _ => false,
        };
        match is_real.then(|| self.policy.read(path, target.credential_link.is_some()))? {
            Read::Allow => {}
            Read::Granted => self.launch.host.learn_secrets_of(path),
            Read::Hide | Read::Refuse { .. } => return None,
        }
        Some((Origin::Real, is_sealed))
    }

    fn open_itself(
        &self,
        call: &Notification,
        database: &mut Database,
        target: &Target,
        how: How,
        opener: Opener,
    ) -> io::Result<Reply> {
        let path = &target.path;
        if database.is_fixture() || database.copy_path() == Some(path) {
            copy_of(database)?;
            database.complete_copy()?;
            return open(path, how).map_or_else(
                |error| Ok(Reply::error(error)),
                |it| self.lend(call, it, how, false),
            );
        }
        if !target.exists() {
            return Err(io::Error::other(
                "SQLite writes only where a file is; an empty one will do",
            ));
        }
        let to_read = How { flags: libc::O_RDONLY, mode: 0 };
        let real = match Caller::act(call.thread, |it| it.open_target(target, to_read, false)) {
            Reply::Descriptor { fd, .. } => File::from(fd),
            refusal => return Ok(refusal),
        };
        let is_small = real.metadata()?.len() <= LARGEST_COPIED_EARLY;
        // A checkpoint may rewrite the file under a reader that it does not know of.
        let has_log = uses_wal(&real)?;
        if has_log && !is_small {
            begin_copy(database)?;
        }
        if (how.has(O_RDWR) && is_small) || opener == Opener::Stranger || has_log {
            copy_of(database)?;
        }
        let Some(copy) = database.copy.as_mut().filter(|_| opener == Opener::Stranger) else {
            let reply = self.lend(call, real, how, database.lacks(WHOLE))?;
            if how.has(O_RDWR) {
                self.await_proof(call.thread, database);
            }
            return Ok(reply);
        };
        close(real);
        copy.complete()?;
        copy.has_stranger = true;
        self.lend(call, open(&copy.path, how)?, how, false)
    }

    /// The open counts as a refused write, unless the thread goes on as SQLite does.
    fn await_proof(&self, thread: i32, database: &mut Database) {
        let target = self.policy.places.show(&database.at);
        let refusal = Action::Blocked { attempt: Attempt::Write, target };
        let effect = Effect::new(refusal, self.family.actor(thread));
        let effect = Effect { permitted: self.policy.is_sealed(), ..effect };
        database.unproven.insert(thread, (Ledger::now(), effect));
    }

    fn open_beside(
        &self,
        call: &Notification,
        database: &mut Database,
        suffix: &OsStr,
        mut how: How,
    ) -> io::Result<Reply> {
        let mut path = self.swap_in_copy(call, database)?.into_os_string();
        path.push(suffix);
        // SQLite has seen the real file's journal, and takes one that it cannot open for a crash.
        if suffix == JOURNAL && !database.is_fixture() && !how.has(libc::O_CREAT) {
            how = How { flags: how.flags | libc::O_CREAT, mode: 0o600 };
        }
        match open(path.as_ref(), how) {
            Ok(log) if suffix == WAL => self.lend(call, log, how, false),
            Ok(file) => {
                Ok(Reply::Descriptor { fd: file.into(), close_on_exec: how.has(O_CLOEXEC) })
            }
            Err(error) => Ok(Reply::error(error)),
        }
    }

    /// `None` unless a program removes the journal of a database that it has a copy of.
    pub(super) fn remove_beside(&self, target: &Target) -> Option<Reply> {
        let databases = &mut *self.launch.sqlite.lock();
        let (database, suffix) = owner_of(databases, target)?;
        let journal = beside(database.copy_path()?, suffix.to_str()?);
        Some(match fs::remove_file(journal) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Reply::error(error),
            // SQLite may have seen the real file's.
            _ => Reply::Return(0),
        })
    }

    /// The code cannot go on, and may swallow the error, so this fails even a sealed run.
    pub(super) fn refuse_copy(
        &self,
        call: &Notification,
        database: &Database,
        error: io::Error,
    ) -> Reply {
        let place = self.policy.places.show(&database.at);
        let what = format!("{place}, for which no copy can stand in: {error}");
        self.record(call.thread, Attempt::Use, what, true);
        Reply::Fail(libc::EIO)
    }
}

/// The database beside which SQLite keeps this file, if the caller has that database open.
fn owner_of<'a, 'b>(
    databases: &'a mut [Database],
    target: &'b Target,
) -> Option<(&'a mut Database, &'b OsStr)> {
    let suffix_after = |file: &Path| {
        let suffix =
            target.path.as_os_str().as_bytes().strip_prefix(file.as_os_str().as_bytes())?;
        // The last is the journal of a transaction over several databases.
        let is_known = matches!(suffix, b"-journal" | b"-wal" | b"-shm")
            || (suffix.starts_with(b"-mj") && suffix.len() == 12);
        is_known.then(|| OsStr::from_bytes(suffix))
    };
    databases.iter_mut().rev().find_map(|database| {
        let suffix = database.paths().find_map(suffix_after)?;
        let is_open = lent_to(target.thread).any(|(_, file)| database.is_read_through(&file));
        is_open.then_some((database, suffix))
    })
}

fn is_database(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let header = read_header(&file);
    close(file);
    header.is_ok_and(|header| header.starts_with(MAGIC))
}
