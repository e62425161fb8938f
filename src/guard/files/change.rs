//! The calls that change a name or an attribute, and the one gate that every change passes.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, RenameFlags};

use super::open::process_of;
use super::relay;
use super::resolve::{Found, Target, resolve_argument};
use crate::effect::{Attempt, GrantUse};
use crate::guard::Guard;
use crate::guard::calls::PathArg;
use crate::guard::rules::{Change, is_harmless_device};
use crate::policy::paths::{last_name, within};
use crate::policy::places::has_agent_name;
use crate::policy::{PROPTEST_FOLDER, Part, belongs_to, has_credential_name, switched_off};
use crate::sys::Reply;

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

fn is_folder(target: &Target) -> bool {
    target.path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

fn existing(thread: i32, at: PathArg) -> io::Result<Target> {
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
        on_behalf: impl FnOnce() -> Reply,
    ) -> Reply {
        let rulings: Vec<_> = edits.iter().map(|edit| self.rule_on(edit)).collect();
        for (edit, ruling) in edits.iter().zip(&rulings) {
            match *ruling {
                Change::Refuse { fails } => self.record(
                    thread,
                    edit.attempt,
                    self.rules.places.show(&edit.target.path),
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
            if self.rules.is_sealed() && *found != Found::Unnamed {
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
                Change::OnBehalf if *found == Found::Missing && is_shared_memory(path) => {
                    self.made.shared_memory.insert(path.clone());
                }
                Change::Allow | Change::Granted
                    if *found == Found::Missing && has_guarded_name(path) =>
                {
                    self.made.lookalikes.insert(path.clone());
                }
                _ => {}
            }
        }
        if rulings.contains(&Change::OnBehalf) { on_behalf() } else { Reply::Continue }
    }

    fn note_write_grant(&self, Target { path, found, credential_link, .. }: &Target) {
        let places = &self.rules.places;
        if *found == Found::Existing
            && (credential_link.is_some()
                || places.is_in_real_home(path)
                || places.credentials.contain(path))
        {
            self.host.learn_secrets_of(path);
        }
        if let Some(granted) =
            self.rules.granted.write.iter().find(|granted| belongs_to(path, granted))
        {
            self.ledger.note_grant_use(GrantUse::Write(places.show(granted)));
        }
    }

    fn rule_on(&self, edit: &Edit) -> Change {
        let Target { path, found, credential_link, .. } = edit.target;
        if *found == Found::Unnamed
            || (self.made.lookalikes.contains(path) && !self.rules.granted.may_write(path))
        {
            return Change::Allow;
        }
        match self.rules.change(path, edit.is_folder, edit.attempt == Attempt::Rename) {
            Change::Refuse { .. } if !self.rules.is_sealed() && self.is_own(path, *found) => {
                Change::OnBehalf
            }
            Change::Allow if credential_link.is_some() && !self.rules.is_test_ground(path) => {
                Change::Refuse { fails: !self.rules.is_sealed() }
            }
            ruling => ruling,
        }
    }

    fn is_own(&self, path: &Path, found: Found) -> bool {
        (found == Found::Missing && is_shared_memory(path))
            || self.made.shared_memory.iter().any(|own| within(path, own))
            || (process_of(path).is_some_and(|owner| self.family.contains(owner))
                && !path.iter().any(|name| name == "net"))
    }

    pub(super) fn make_folder(&mut self, thread: i32, at: PathArg, mode: u32) -> io::Result<Reply> {
        let mut target = resolve_argument(thread, at)?;
        if target.path.ends_with(PROPTEST_FOLDER)
            && target.path.parent() == Some(&self.rules.run_folder)
        {
            // Our link to the project's folder, which proptest is about to make.
            target = resolve_argument(thread, PathArg { follow: true, ..at })?;
        }
        if target.exists() {
            return Ok(Reply::Fail(libc::EEXIST));
        }
        let edit = Edit { is_folder: true, ..Edit::new(Attempt::Create, &target) };
        Ok(self.edit(thread, &[edit], || {
            relay(rustix::fs::mkdir(&target.path, Mode::from_bits_retain(mode)))
        }))
    }

    /// A link, a pipe, a device or a socket.
    pub(in crate::guard) fn make_special(&mut self, thread: i32, target: &Target) -> Reply {
        if target.exists() {
            return Reply::Continue;
        }
        self.edit(thread, &[Edit::new(Attempt::Create, target)], || Reply::Fail(libc::EACCES))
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
        Ok(self.edit(thread, &[edit], || relay(rustix::fs::unlinkat(CWD, &target.path, flags))))
    }

    pub(super) fn rename(
        &mut self,
        thread: i32,
        from: PathArg,
        to: PathArg,
        flags: u32,
    ) -> io::Result<Reply> {
        let (from, to) = (existing(thread, from)?, resolve_argument(thread, to)?);
        let is_folder = is_folder(&from);
        let edits =
            [&from, &to].map(|target| Edit { is_folder, ..Edit::new(Attempt::Rename, target) });
        let flags = RenameFlags::from_bits_retain(flags);
        let reply = self.edit(thread, &edits, || {
            relay(rustix::fs::renameat_with(CWD, &from.path, CWD, &to.path, flags))
        });
        if matches!(reply, Reply::Continue) && self.rules.allows_write(&to.path, is_folder) {
            self.touches.excuse_draft(&from.path);
        }
        Ok(reply)
    }

    /// A second name would open the file to writes that no rule sees, so both ends must be writable.
    pub(super) fn link(&mut self, thread: i32, from: PathArg, to: PathArg) -> io::Result<Reply> {
        let (from, to) = (existing(thread, from)?, resolve_argument(thread, to)?);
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
        Ok(self.edit(thread, &[source, Edit::new(Attempt::Create, &to)], || {
            relay(rustix::fs::link(&from.path, &to.path))
        }))
    }

    pub(super) fn truncate(&mut self, thread: i32, at: PathArg) -> io::Result<Reply> {
        let target = existing(thread, at)?;
        Ok(self.edit(thread, &[Edit::new(Attempt::Write, &target)], || Reply::Fail(libc::EACCES)))
    }

    pub(super) fn set_attributes(
        &mut self,
        thread: i32,
        at: PathArg,
        mode: Option<u32>,
    ) -> io::Result<Reply> {
        let target = existing(thread, at)?;
        if is_harmless_device(&target.path) {
            return Ok(Reply::Return(0));
        }
        let current = target.path.symlink_metadata().ok();
        let edit = Edit {
            is_folder: current.as_ref().is_some_and(|current| current.is_dir()),
            is_certain: mode.is_none()
                || mode.map(|mode| mode & 0o7777) != current.map(|current| current.mode() & 0o7777),
            ..Edit::new(Attempt::SetAttributes, &target)
        };
        // Landlock does not cover attributes, so the caller can make the call itself.
        Ok(self.edit(thread, &[edit], || Reply::Continue))
    }
}

fn has_guarded_name(path: &Path) -> bool {
    has_credential_name(path) || has_agent_name(path) || last_name(path) == b"sendmail"
}

fn is_shared_memory(path: &Path) -> bool {
    path.parent() == Some(Path::new("/dev/shm"))
}
