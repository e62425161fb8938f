//! The calls that change a name or an attribute, and the one gate that every change passes.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, RenameFlags};
use rustix::io::Errno;

use super::on_behalf::Caller;
use super::open::process_of;
use super::resolve::{Found, Target, resolve_argument};
use super::terminal::Terminal;
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::calls::PathArg;
use crate::backend::linux::guard::policy::{Change, is_harmless_device};
use crate::config::paths::last_name;
use crate::config::places::has_agent_name;
use crate::config::{PROPTEST_FOLDER, Part, belongs_to, has_credential_name, switched_off};
use crate::model::{Attempt, GrantUse};
use crate::sys::{Memory, Reply};

/// One path that a call would change.
pub(super) struct Edit<'a> {
    pub attempt: Attempt,
    pub target: &'a Target,
    pub is_folder: bool,
    /// False where the call may fail or change nothing, and the walk will see it if it does.
    pub is_certain: bool,
}

impl<'a> Edit<'a> {
    pub fn new(attempt: Attempt, target: &'a Target) -> Self {
        Self { attempt, target, is_folder: false, is_certain: true }
    }
}

/// For a call that the supervisor made in the caller's place.
fn succeeded(_: ()) -> Reply {
    Reply::Return(0)
}

pub(super) fn existing(thread: i32, at: PathArg) -> io::Result<Target> {
    Some(resolve_argument(thread, at)?)
        .filter(Target::exists)
        .ok_or_else(|| io::ErrorKind::NotFound.into())
}

impl Guard<'_> {
    /// Lets a call through if all its edits may happen. `on_behalf` makes the same call from here.
    pub(super) fn edit(
        &mut self,
        thread: i32,
        edits: &[Edit],
        on_behalf: impl FnOnce(&Caller) -> rustix::io::Result<Reply>,
    ) -> Reply {
        let rulings: Vec<_> = edits.iter().map(|edit| self.rule_on(edit)).collect();
        for (edit, ruling) in edits.iter().zip(&rulings) {
            match *ruling {
                Change::Refuse { fails } => self.record(
                    thread,
                    edit.attempt,
                    self.policy.places.show(&edit.target.path),
                    fails,
                ),
                Change::Ignore => {}
                _ => continue,
            }
            return Reply::Fail(libc::EACCES);
        }
        for (edit, ruling) in edits.iter().zip(&rulings) {
            let Target { path, found, .. } = edit.target;
            if *ruling == Change::Granted {
                self.note_write_grant(edit.target);
            }
            if self.policy.is_sealed() && *found != Found::Unnamed {
                self.watch_real_file(thread, edit.target, edit.is_folder);
            }
            match *ruling {
                Change::Scratch { counts }
                    if !switched_off(Part::Records)
                        && (*found == Found::Existing
                            || path.parent().is_some_and(Path::is_dir)) =>
                {
                    self.touches.note(path, edit.is_folder, edit.is_certain, counts, || {
                        self.family.actor(thread)
                    });
                }
                Change::Shared => {
                    let by = || self.family.actor(thread);
                    self.touches.note(path, edit.is_folder, false, false, by);
                    self.made.touches.get_or_insert_with(|| self.touches.clone());
                    if let Some(folder) = self.made.shared_folder_mut(path) {
                        folder.claim(path);
                    }
                }
                Change::Allow | Change::Granted
                    if *found == Found::Missing && has_guarded_name(path) =>
                {
                    self.made.lookalikes.insert(path.clone());
                }
                _ => {}
            }
        }
        if !rulings.iter().any(|ruling| matches!(ruling, Change::OnBehalf | Change::Shared)) {
            return Reply::Continue;
        }
        let reply = Caller::act(thread, on_behalf);
        for (edit, _) in edits.iter().zip(rulings).filter(|(_, ruling)| *ruling == Change::Shared) {
            let Target { path, found, .. } = edit.target;
            let is_yet_to_be_made = *found == Found::Missing && matches!(reply, Reply::Continue);
            let may_have_made = edit.attempt != Attempt::Delete && !matches!(reply, Reply::Fail(_));
            match self.made.shared_folder_mut(path) {
                Some(folder) if !(is_yet_to_be_made && path.parent() == Some(&folder.path)) => {
                    folder.settle(path, may_have_made)
                }
                _ => {}
            }
        }
        reply
    }

    pub(super) fn note_write_grant(&self, Target { path, found, credential_link, .. }: &Target) {
        let places = &self.policy.places;
        if *found == Found::Existing
            && (credential_link.is_some()
                || places.is_in_real_home(path)
                || places.credentials.contain(path))
        {
            self.host.learn_secrets_of(path);
        }
        if let Some(granted) =
            self.policy.granted.write.iter().find(|granted| belongs_to(path, granted))
        {
            self.ledger.note_grant_use(GrantUse::Write(places.show(granted)));
        }
    }

    fn rule_on(&self, edit: &Edit) -> Change {
        let Target { path, found, credential_link, .. } = edit.target;
        if *found == Found::Unnamed
            || (self.made.lookalikes.contains(path) && !self.policy.granted.may_write(path))
        {
            return Change::Allow;
        }
        match self.policy.change(path, edit.is_folder, edit.attempt == Attempt::Rename) {
            Change::Refuse { .. } if !self.policy.is_sealed() && self.is_own_process_file(path) => {
                Change::OnBehalf
            }
            Change::Refuse { .. } if !self.policy.is_sealed() && self.is_own_shared_file(path) => {
                Change::Shared
            }
            Change::Ignore if self.made.is_in_shared_entry(path) => Change::Shared,
            Change::Allow if credential_link.is_some() && !self.policy.is_test_ground(path) => {
                Change::Refuse { fails: !self.policy.is_sealed() }
            }
            ruling => ruling,
        }
    }

    fn is_own_process_file(&self, path: &Path) -> bool {
        process_of(path).is_some_and(|owner| self.family.contains(owner))
            && !path.iter().any(|name| name == "net")
    }

    fn is_own_shared_file(&self, path: &Path) -> bool {
        self.made.shared_folder(path).is_some_and(|folder| folder.is_free_for_tests(path))
    }

    pub(super) fn make_folder(&mut self, thread: i32, at: PathArg, mode: u32) -> io::Result<Reply> {
        let mut target = resolve_argument(thread, at)?;
        if target.path.ends_with(PROPTEST_FOLDER)
            && target.path.parent() == Some(&self.policy.run_folder)
        {
            // Our link to the project's folder, which proptest is about to make.
            target = resolve_argument(thread, PathArg { follow: true, ..at })?;
        }
        // A folder that another test made must now stay for this one too.
        if target.exists()
            && (self.policy.is_sealed() || !self.made.is_in_shared_entry(&target.path))
        {
            return Ok(Reply::Fail(libc::EEXIST));
        }
        let edit = Edit { is_folder: true, ..Edit::new(Attempt::Create, &target) };
        Ok(self
            .edit(thread, &[edit], |caller| caller.make_folder(&target.path, mode).map(succeeded)))
    }

    pub(super) fn make_node(&mut self, thread: i32, at: PathArg, mode: u32) -> io::Result<Reply> {
        let target = resolve_argument(thread, at)?;
        Ok(self.create(thread, &target, |caller| {
            caller.make_node(&target.for_call(), mode).map(succeeded)
        }))
    }

    pub(super) fn make_link(
        &mut self,
        thread: i32,
        at: PathArg,
        content: u64,
    ) -> io::Result<Reply> {
        let (target, content) = (resolve_argument(thread, at)?, Memory(thread).string(content)?);
        Ok(self.create(thread, &target, |_| {
            rustix::fs::symlink(content, target.for_call()).map(succeeded)
        }))
    }

    /// The file of a Unix socket. Only the caller can bind that.
    pub(in crate::backend::linux::guard) fn make_special(
        &mut self,
        thread: i32,
        target: &Target,
    ) -> Reply {
        self.create(thread, target, |_| Ok(Reply::Continue))
    }

    fn create(
        &mut self,
        thread: i32,
        target: &Target,
        on_behalf: impl FnOnce(&Caller) -> rustix::io::Result<Reply>,
    ) -> Reply {
        if target.exists() {
            return Reply::Continue;
        }
        self.edit(thread, &[Edit::new(Attempt::Create, target)], on_behalf)
    }

    pub(super) fn remove(
        &mut self,
        thread: i32,
        at: PathArg,
        is_folder: bool,
    ) -> io::Result<Reply> {
        let target = existing(thread, at)?;
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let edit = Edit { is_folder, is_certain: false, ..Edit::new(Attempt::Delete, &target) };
        Ok(self.edit(thread, &[edit], |_| {
            rustix::fs::unlinkat(CWD, target.for_call(), flags).map(succeeded)
        }))
    }

    pub(super) fn rename(
        &mut self,
        thread: i32,
        from: PathArg,
        to: PathArg,
        flags: u32,
    ) -> io::Result<Reply> {
        let (from, to) = (existing(thread, from)?, resolve_argument(thread, to)?);
        let is_folder = from.kind == FileType::Directory;
        let edits =
            [&from, &to].map(|target| Edit { is_folder, ..Edit::new(Attempt::Rename, target) });
        let flags = RenameFlags::from_bits_retain(flags);
        let reply = self.edit(thread, &edits, |_| {
            rustix::fs::renameat_with(CWD, from.for_call(), CWD, to.for_call(), flags)
                .map(succeeded)
        });
        if matches!(reply, Reply::Continue) && self.policy.allows_write(&to.path, is_folder) {
            self.touches.excuse_draft(&from.path);
        }
        Ok(reply)
    }

    /// A second name would open the file to writes that no rule sees, so both ends must be writable.
    pub(super) fn link(&mut self, thread: i32, old: PathArg, to: PathArg) -> io::Result<Reply> {
        let (from, to) = (existing(thread, old)?, resolve_argument(thread, to)?);
        if to.exists() {
            return Ok(Reply::Fail(libc::EEXIST));
        }
        let source = Edit { is_certain: false, ..Edit::new(Attempt::Link, &from) };
        // A local `git clone` links objects only to save space, and copies where it cannot.
        if self.family.actor(thread).0.first().is_some_and(|name| name == "git")
            && matches!(self.rule_on(&source), Change::Refuse { .. })
        {
            return Ok(Reply::Fail(libc::EXDEV));
        }
        let (original, flags) = match from.found {
            Found::Unnamed if process_of(&from.path).is_some() => {
                (from.path.clone(), AtFlags::SYMLINK_FOLLOW)
            }
            Found::Unnamed => {
                (format!("/proc/{thread}/fd/{}", old.folder).into(), AtFlags::SYMLINK_FOLLOW)
            }
            _ => (from.path.clone(), AtFlags::empty()),
        };
        // What `O_TMPFILE` made may lie in any folder. A deleted file may be real under another name.
        let is_new =
            from.found == Found::Unnamed && original.metadata().is_ok_and(|file| file.nlink() == 0);
        let link = |_: &Caller| match from.found {
            Found::Unnamed if !is_new => Err(Errno::XDEV),
            _ => rustix::fs::linkat(CWD, &original, CWD, to.for_call(), flags).map(succeeded),
        };
        Ok(match self.edit(thread, &[source, Edit::new(Attempt::Create, &to)], link) {
            Reply::Continue if is_new && !self.policy.is_sealed() => Caller::act(thread, link),
            reply => reply,
        })
    }

    pub(super) fn truncate(&mut self, thread: i32, at: PathArg, length: i64) -> io::Result<Reply> {
        let target = existing(thread, at)?;
        Ok(self.edit(thread, &[Edit::new(Attempt::Write, &target)], |caller| {
            let file = caller.open(&target.path, libc::O_WRONLY | libc::O_NONBLOCK, 0, false)?;
            rustix::fs::ftruncate(file, length as u64).map(succeeded)
        }))
    }

    pub(super) fn set_attributes(
        &mut self,
        thread: i32,
        target: &Target,
        mode: Option<u32>,
    ) -> Reply {
        let path = &target.path;
        if is_harmless_device(path) && self.terminal_at(thread, path) != Some(Terminal::Foreign) {
            return Reply::Return(0);
        }
        let current = || path.symlink_metadata().ok().map(|current| current.mode() & 0o7777);
        let edit = Edit {
            is_folder: target.kind == FileType::Directory,
            is_certain: mode.is_none_or(|mode| Some(mode & 0o7777) != current()),
            ..Edit::new(Attempt::SetAttributes, target)
        };
        // Landlock does not cover attributes, so the caller can make the call itself.
        self.edit(thread, &[edit], |_| Ok(Reply::Continue))
    }
}

fn has_guarded_name(path: &Path) -> bool {
    has_credential_name(path) || has_agent_name(path) || last_name(path) == b"sendmail"
}
