//! `open`, for reading and for writing.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use libc::{
    O_ACCMODE, O_CLOEXEC, O_CREAT, O_EXCL, O_NOFOLLOW, O_PATH, O_RDONLY, O_TMPFILE, O_TRUNC,
};
use rustix::fs::FileType;

use super::accounts::{is_account_lookup, open_accounts};
use super::database::Opener;
use super::gate::Edit;
use super::habits::{is_library_constant, is_password_lookup, is_process_lister};
use super::on_behalf::{Caller, How};
use super::terminal::Terminal;
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::policy::{Read, is_harmless_device};
use crate::backend::linux::guard::resolve::{Found, Target, process_of, resolve_argument};
use crate::backend::linux::guard::trap::PathArg;
use crate::config::paths::{last_name, within};
use crate::config::{Folder, Part, switched_off};
use crate::model::Attempt;
use crate::sys::{Memory, Notification, Reply};

impl Guard<'_> {
    pub(super) fn open(&mut self, call: &Notification, at: PathArg, how: How) -> io::Result<Reply> {
        if how.has(O_PATH) {
            return Ok(Reply::Continue);
        }
        let at = PathArg { follow: !how.has(O_NOFOLLOW) && !how.has(O_CREAT | O_EXCL), ..at };
        let mut tries = 0..100;
        loop {
            let target = resolve_argument(at)?;
            if let Some(opener) = Opener::of(how)
                && let Some(reply) = self.open_database(call, &target, how, opener)
            {
                return Ok(reply);
            }
            let may_wait = target.kind == FileType::Fifo && !how.has(libc::O_NONBLOCK);
            return Ok(match self.open_target(&target, at.address, how) {
                // The file appeared while the guard was making it, and must be judged as it now is.
                Reply::Fail(libc::EEXIST) if !how.has(O_EXCL) && tries.next().is_some() => continue,
                Reply::Fail(libc::ENXIO) if may_wait => self.open_fifo_later(*call, target, how),
                reply => reply,
            });
        }
    }

    /// Its flags lie in the caller's memory, at the address `how`.
    pub(super) fn openat2(
        &mut self,
        call: &Notification,
        at: PathArg,
        how: u64,
    ) -> io::Result<Reply> {
        match Memory(call.thread).words(how)? {
            // With another root the path means something else. Callers expect older kernels.
            [_, _, rules] if rules & libc::RESOLVE_IN_ROOT != 0 => Ok(Reply::Fail(libc::ENOSYS)),
            [flags, mode, _] => self.open(call, at, How { flags: flags as i32, mode: mode as u32 }),
        }
    }

    /// `address` is where the path lies in the caller's memory.
    fn open_target(&mut self, target: &Target, address: u64, how: How) -> Reply {
        let (thread, path, close_on_exec) = (target.thread, &target.path, how.has(O_CLOEXEC));
        if let Some(opened) = self.launch.open_special(path, thread, &|| self.family.actor(thread))
        {
            return descriptor(opened, close_on_exec);
        }
        if is_account_lookup(path, how.flags) {
            let accounts = open_accounts(&self.policy.scratch_home());
            return accounts.map_or(Reply::Continue, |fd| Reply::Descriptor { fd, close_on_exec });
        }
        let writes = how.flags & O_ACCMODE != O_RDONLY
            || (how.has(O_TRUNC) && target.kind != FileType::Fifo);
        if target.standard_stream.is_some_and(|stream| stream != 0 || !writes) {
            return Reply::Continue;
        }
        let creates = how.has(O_CREAT) && !target.exists();
        if !creates && !target.exists() {
            self.note_miss(path);
            return Reply::Continue;
        }
        if !creates && how.has(O_CREAT | O_EXCL) {
            return Reply::Fail(libc::EEXIST);
        }
        let attempt = match (creates, writes) {
            (true, _) => Attempt::Create,
            (false, true) => Attempt::Write,
            (false, false) => Attempt::Read,
        };
        if let Some(refusal) = self.refuse_other_process_file(target, attempt) {
            return refusal;
        }
        if target.found == Found::Unnamed {
            return Reply::Continue;
        }
        if self.is_real_stream(target) {
            return self.open_real_stream(target, attempt);
        }
        let is_granted = || matches!(self.policy.read(path, false), Read::Granted);
        if is_password_lookup(path, thread, address) && !is_granted() {
            return Reply::Fail(libc::EACCES);
        }
        if attempt == Attempt::Read {
            return match self.read(target, attempt, close_on_exec) {
                #[cfg(feature = "tls")]
                Reply::Continue => self
                    .open_bundle(target)
                    .map_or(Reply::Continue, |fd| Reply::Descriptor { fd, close_on_exec }),
                reply => reply,
            };
        }
        let open_instead = |caller: &Caller| caller.open_target(target, how, creates);
        if how.has(O_TMPFILE) && !self.policy.is_sealed() {
            // It has no name, and so changes no folder until it is linked.
            return Caller::act(thread, open_instead);
        }
        if !creates && (is_harmless_device(path) || target.kind == FileType::Directory) {
            return Reply::Continue;
        }
        if creates
            && !path.parent().is_some_and(Path::exists)
            && is_library_constant(thread, address)
        {
            return Reply::Fail(libc::ENOENT);
        }
        let edit = Edit { is_certain: creates || how.has(O_TRUNC), ..Edit::new(attempt, target) };
        self.edit(&[edit], open_instead)
    }

    /// Whether it is a FIFO or terminal of someone else's, where even a reader takes data away.
    fn is_real_stream(&self, target: &Target) -> bool {
        match target.kind {
            _ if self.policy.is_sealed() => false,
            FileType::Fifo => !self.is_test_ground(&target.path),
            FileType::CharacterDevice => self.terminal_at(target) == Some(Terminal::Foreign),
            _ => false,
        }
    }

    fn open_real_stream(&mut self, target: &Target, attempt: Attempt) -> Reply {
        let (path, granted) = (&target.path, &self.policy.granted);
        if granted.may_write(path) {
            self.note_write_grant(target);
        } else if attempt != Attempt::Read || !granted.may_read(path) {
            return self.refuse(
                target.thread,
                attempt,
                self.policy.places.show(path),
                libc::EACCES,
            );
        }
        Reply::Continue
    }

    pub(super) fn note_miss(&self, path: &Path) {
        let is_in_sealed_home = self.policy.is_sealed() && within(path, &self.policy.run_folder);
        if is_in_sealed_home
            || matches!(self.policy.scratch_folder(path), Some((Folder::Workspace, _)))
        {
            self.touches.note_miss(path);
        }
    }

    /// Answers a call that reads or runs a file that exists.
    pub(super) fn read(&self, target: &Target, attempt: Attempt, close_on_exec: bool) -> Reply {
        let (path, link) = (&target.path, target.credential_link.as_deref());
        match self.policy.read(path, link.is_some()) {
            Read::Allow => Reply::Continue,
            _ if self.files.lookalikes.contains(path) || self.is_test_ground(path) => {
                Reply::Continue
            }
            Read::Granted => {
                self.launch.host.learn_secrets_of(path);
                Reply::Continue
            }
            Read::Hide => Reply::Fail(libc::ENOENT),
            Read::Refuse { is_credential } => {
                let places = &self.policy.places;
                let refusal = self.refuse(target.thread, attempt, places.show(path), libc::EACCES);
                let has_twin = |name| places.has_twin(name, is_credential);
                let gets_twin = attempt == Attempt::Read
                    && (link.is_some_and(has_twin) || has_twin(path))
                    && path.is_file();
                if gets_twin {
                    descriptor(self.launch.open_twin(path), close_on_exec)
                } else {
                    refusal
                }
            }
        }
    }

    /// Other processes, cargo among them, still have the real environment, and pipes of their own.
    fn refuse_other_process_file(&self, target: &Target, attempt: Attempt) -> Option<Reply> {
        let path = &target.path;
        let owner = process_of(path).filter(|_| {
            matches!(last_name(path), b"environ" | b"mem")
                || (target.found == Found::Unnamed && !self.policy.is_sealed())
        })?;
        if self.family.contains(owner) || switched_off(Part::Reads) {
            None
        } else if is_process_lister(target.thread) {
            Some(Reply::Fail(libc::EACCES))
        } else {
            Some(self.refuse(target.thread, attempt, path.display().to_string(), libc::EACCES))
        }
    }
}

fn descriptor(opened: io::Result<OwnedFd>, close_on_exec: bool) -> Reply {
    opened.map_or_else(Reply::error, |fd| Reply::Descriptor { fd, close_on_exec })
}
