//! The calls that change a name or an attribute.

use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{AtFlags, CWD, FileType, RenameFlags};
use rustix::io::Errno;

use super::gate::Edit;
use super::on_behalf::{Caller, How};
use super::terminal::Terminal;
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::policy::{Change, is_harmless_device};
use crate::backend::linux::guard::resolve::{
    Found, Target, process_of, resolve_argument, resolve_existing,
};
use crate::backend::linux::guard::trap::PathArg;
use crate::config::PROPTEST_FOLDER;
use crate::model::Attempt;
use crate::sys::{Memory, Reply};

/// For a call that the supervisor made in the caller's place.
fn succeeded(_: ()) -> Reply {
    Reply::Return(0)
}

impl Guard<'_> {
    pub(super) fn make_folder(&mut self, at: PathArg, mode: u32) -> io::Result<Reply> {
        let mut target = resolve_argument(at)?;
        if target.path.ends_with(PROPTEST_FOLDER)
            && target.path.parent() == Some(&self.policy.run_folder)
        {
            // Our link to the project's folder, which proptest is about to make.
            target = resolve_argument(PathArg { follow: true, ..at })?;
        }
        // If another test made the folder, the call goes on, so that this test claims it too.
        if target.exists()
            && (self.policy.is_sealed() || !self.files.shared.is_made_by_a_test(&target.path))
        {
            return Ok(Reply::Fail(libc::EEXIST));
        }
        let edit = Edit { is_folder: true, ..Edit::new(Attempt::Create, &target) };
        Ok(self.edit(&[edit], |caller| caller.make_folder(&target.path, mode).map(succeeded)))
    }

    pub(super) fn make_node(&mut self, at: PathArg, mode: u32) -> io::Result<Reply> {
        let target = resolve_argument(at)?;
        Ok(self.create(&target, |caller| caller.make_node(&target.for_call(), mode).map(succeeded)))
    }

    pub(super) fn make_link(&mut self, at: PathArg, content: u64) -> io::Result<Reply> {
        let (target, content) = (resolve_argument(at)?, Memory(at.thread).string(content)?);
        Ok(self.create(&target, |_| rustix::fs::symlink(content, target.for_call()).map(succeeded)))
    }

    /// Judges the file that `bind` makes for a Unix socket. Only the caller can make that call.
    pub(in crate::backend::linux::guard) fn make_socket_file(&mut self, target: &Target) -> Reply {
        self.create(target, |_| Ok(Reply::Continue))
    }

    fn create(
        &mut self,
        target: &Target,
        on_behalf: impl FnOnce(&Caller) -> rustix::io::Result<Reply>,
    ) -> Reply {
        if target.exists() {
            return Reply::Continue;
        }
        self.edit(&[Edit::new(Attempt::Create, target)], on_behalf)
    }

    pub(super) fn remove(&mut self, at: PathArg, is_folder: bool) -> io::Result<Reply> {
        let target = resolve_argument(at)?;
        if let Some(reply) = self.remove_beside(&target) {
            return Ok(reply);
        } else if !target.exists() {
            return Ok(Reply::Fail(libc::ENOENT));
        }
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let edit = Edit { is_folder, is_certain: false, ..Edit::new(Attempt::Delete, &target) };
        Ok(self
            .edit(&[edit], |_| rustix::fs::unlinkat(CWD, target.for_call(), flags).map(succeeded)))
    }

    pub(super) fn rename(&mut self, from: PathArg, to: PathArg, flags: u32) -> io::Result<Reply> {
        let (from, to) = (resolve_existing(from)?, resolve_argument(to)?);
        // The scratch area is removed whole, whoever has made what is in it.
        if self.policy.scratch_folder(&to.path).is_some() && self.holds_others_files(&from.path) {
            let place = self.policy.places.show(&from.path);
            return Ok(self.refuse(from.thread, Attempt::Rename, place, libc::EACCES));
        }
        let is_folder = from.kind == FileType::Directory;
        let edits =
            [&from, &to].map(|target| Edit { is_folder, ..Edit::new(Attempt::Rename, target) });
        let flags = RenameFlags::from_bits_retain(flags);
        let reply = self.edit(&edits, |_| {
            rustix::fs::renameat_with(CWD, from.for_call(), CWD, to.for_call(), flags)
                .map(succeeded)
        });
        if matches!(reply, Reply::Continue) {
            let is_permitted = self.policy.allows_write(&to.path, is_folder);
            self.touches.note_move(&from.path, &to.path, is_permitted);
        }
        Ok(reply)
    }

    /// A second name would open the file to writes that no rule sees, so both ends must be writable.
    pub(super) fn link(&mut self, old: PathArg, to: PathArg) -> io::Result<Reply> {
        let (from, to) = (resolve_existing(old)?, resolve_argument(to)?);
        if to.exists() {
            return Ok(Reply::Fail(libc::EEXIST));
        }
        let source = Edit { is_certain: false, ..Edit::new(Attempt::Link, &from) };
        // A local `git clone` links objects only to save space, and copies where it cannot.
        if self.family.actor(old.thread).0.first().is_some_and(|name| name == "git")
            && matches!(self.rule_on(&source), Change::Refuse { .. })
        {
            return Ok(Reply::Fail(libc::EXDEV));
        }
        let original = match from.found {
            Found::Unnamed if process_of(&from.path).is_none() => old.start().into(),
            _ => from.path.clone(),
        };
        // What `O_TMPFILE` made may lie in any folder. A deleted file may be real under another name.
        let is_new =
            from.found == Found::Unnamed && original.metadata().is_ok_and(|file| file.nlink() == 0);
        let flags = if is_new { AtFlags::SYMLINK_FOLLOW } else { AtFlags::empty() };
        let link = |_: &Caller| match from.found {
            Found::Unnamed if !is_new => Err(Errno::XDEV),
            _ => rustix::fs::linkat(CWD, &original, CWD, to.for_call(), flags).map(succeeded),
        };
        Ok(match self.edit(&[source, Edit::new(Attempt::Create, &to)], link) {
            Reply::Continue if is_new && !self.policy.is_sealed() => Caller::act(old.thread, link),
            reply => reply,
        })
    }

    pub(super) fn truncate(&mut self, at: PathArg, length: i64) -> io::Result<Reply> {
        let target = resolve_existing(at)?;
        Ok(self.edit(&[Edit::new(Attempt::Write, &target)], |caller| {
            let how = How { flags: libc::O_WRONLY | libc::O_NONBLOCK, mode: 0 };
            rustix::fs::ftruncate(caller.open(&target.path, how, false)?, length as u64)
                .map(succeeded)
        }))
    }

    pub(super) fn set_attributes(&mut self, at: PathArg, mode: Option<u32>) -> io::Result<Reply> {
        let target = &resolve_existing(at)?;
        let path = &target.path;
        // SQLite gives its journals the database's mode and owner.
        if (is_harmless_device(path) && self.terminal_at(target) != Some(Terminal::Foreign))
            || self.launch.sqlite.is_private(path)
        {
            return Ok(Reply::Return(0));
        }
        let current = || path.symlink_metadata().ok().map(|current| current.mode() & 0o7777);
        let edit = Edit {
            is_folder: target.kind == FileType::Directory,
            is_certain: mode.is_none_or(|mode| Some(mode & 0o7777) != current()),
            ..Edit::new(Attempt::SetAttributes, target)
        };
        // Landlock does not cover attributes, so the caller can make the call itself.
        Ok(self.edit(&[edit], |_| Ok(Reply::Continue)))
    }
}
