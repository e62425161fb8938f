//! The one gate that every change to a file passes.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::on_behalf::Caller;
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::policy::Change;
use crate::backend::linux::guard::resolve::{Found, Target, process_of};
use crate::config::paths::last_name;
use crate::config::places::has_agent_name;
use crate::config::{Part, belongs_to, has_credential_name, switched_off};
use crate::model::{Attempt, GrantUse};
use crate::sys::waits::call_of;
use crate::sys::{Reply, procfs};

/// One path that a call would change.
pub(super) struct Edit<'a> {
    pub attempt: Attempt,
    pub target: &'a Target,
    pub is_folder: bool,
    /// False where the call may fail or change nothing, and the search of the scratch area
    /// after the test will find what it did change.
    pub is_certain: bool,
}

impl<'a> Edit<'a> {
    pub fn new(attempt: Attempt, target: &'a Target) -> Self {
        Self { attempt, target, is_folder: false, is_certain: true }
    }
}

impl Guard<'_> {
    /// Lets a call through if all its edits may happen. `on_behalf` makes the same call from here.
    pub(super) fn edit(
        &mut self,
        edits: &[Edit],
        on_behalf: impl FnOnce(&Caller) -> rustix::io::Result<Reply>,
    ) -> Reply {
        let rulings: Vec<_> = edits.iter().map(|edit| self.rule_on(edit)).collect();
        for (&Edit { attempt, target, .. }, ruling) in edits.iter().zip(&rulings) {
            match *ruling {
                Change::Refuse { fails } => {
                    self.record(
                        target.thread,
                        attempt,
                        self.policy.places.show(&target.path),
                        fails,
                    );
                }
                Change::Ignore => {}
                _ => continue,
            }
            return Reply::Fail(libc::EACCES);
        }
        for (edit, &ruling) in edits.iter().zip(&rulings) {
            self.note_edit(edit, ruling);
        }
        if !rulings.iter().any(|ruling| matches!(ruling, Change::OnBehalf | Change::Shared)) {
            return Reply::Continue;
        }
        // A second name, like a new one, does not make a file the test's.
        let is_move = matches!(edits, [from, _] if from.target.found == Found::Existing);
        if is_move {
            self.note_move(edits[0].target, edits[1].target);
        }
        let reply = Caller::act(edits[0].target.thread, on_behalf);
        for (edit, _) in edits.iter().zip(rulings).filter(|(_, ruling)| *ruling == Change::Shared) {
            self.settle_claim(edit, is_move, &reply);
        }
        reply
    }

    /// For an edit that is about to happen.
    fn note_edit(&mut self, edit: &Edit, ruling: Change) {
        let Target { path, found, .. } = edit.target;
        if ruling == Change::Granted {
            self.note_write_grant(edit.target);
        }
        if self.policy.is_sealed() && *found != Found::Unnamed {
            self.watch_real_file(edit.target, edit.is_folder);
        }
        if *found == Found::Existing {
            let keeps_content = matches!(edit.attempt, Attempt::SetAttributes | Attempt::Link);
            self.launch.sqlite.note_edit(path, keeps_content);
        }
        let by = || self.family.actor(edit.target.thread);
        let can_succeed = || *found == Found::Existing || path.parent().is_some_and(Path::is_dir);
        match ruling {
            Change::Scratch { counts } if !switched_off(Part::Records) && can_succeed() => {
                self.touches.note(path, edit.is_folder, edit.is_certain, counts, by);
            }
            Change::Scratch { .. } => self.note_miss(path.parent().unwrap_or(path)),
            Change::Shared => {
                self.touches.note(path, edit.is_folder, false, false, by);
                self.files.touches.get_or_insert_with(|| self.touches.clone());
                self.files.shared.claim(path);
            }
            Change::Allow | Change::Granted
                if *found == Found::Missing && has_guarded_name(path) =>
            {
                self.files.lookalikes.insert(path.clone());
            }
            _ => {}
        }
    }

    /// In both directions, since a rename may exchange the two.
    fn note_move(&mut self, from: &Target, to: &Target) {
        // A socket may have been bound just now.
        self.retry_all();
        for (from, to) in [(from, to), (to, from)] {
            let from_scratch = self.policy.is_test_ground(&from.path);
            self.files.shared.note_move(&from.path, &to.path, from_scratch);
        }
    }

    fn settle_claim(&mut self, edit: &Edit, is_move: bool, reply: &Reply) {
        let (thread, path) = (edit.target.thread, edit.target.path.clone());
        let may_have_made = edit.attempt != Attempt::Delete && !matches!(reply, Reply::Fail(_));
        let is_new = may_have_made && !is_move && !edit.target.exists();
        let is_bind = is_new && matches!(reply, Reply::Continue);
        if is_new && !is_bind {
            self.files.shared.note_made(&path);
        }
        if !(is_bind && self.files.shared.is_pending(&path)) {
            self.files.shared.settle(&path, may_have_made);
        }
        if is_bind {
            self.await_socket(thread, path);
        }
    }

    /// The thread is about to bind a socket there. A real server may replace that one later, so the
    /// very file must be noted as soon as it is there.
    fn await_socket(&mut self, thread: i32, path: PathBuf) {
        self.retry_until(move |guard| {
            let is_over = match call_of(thread) {
                Some((number, _)) => number != libc::SYS_bind,
                None => procfs::status(thread).is_none_or(|status| status.is_zombie),
            };
            let is_bound = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
            let shared = &mut guard.files.shared;
            if is_bound {
                shared.note_made(&path);
            }
            if shared.is_pending(&path) && (is_bound || is_over) {
                shared.settle(&path, is_bound);
            }
            is_bound || is_over
        });
    }

    pub(super) fn note_write_grant(&self, Target { path, found, credential_link, .. }: &Target) {
        let places = &self.policy.places;
        if *found == Found::Existing
            && (credential_link.is_some()
                || places.is_in_real_home(path)
                || places.credentials.contain(path))
        {
            self.launch.host.learn_secrets_of(path);
        }
        if let Some(granted) =
            self.policy.granted.write.iter().find(|granted| belongs_to(path, granted))
        {
            self.launch.ledger.note_grant_use(GrantUse::Write(places.show(granted)));
        }
    }

    pub(super) fn rule_on(&self, edit: &Edit) -> Change {
        let Target { path, found, credential_link, .. } = edit.target;
        if *found == Found::Unnamed
            || (self.files.lookalikes.contains(path) && !self.policy.granted.may_write(path))
        {
            return Change::Allow;
        }
        match self.policy.change(path, edit.is_folder, edit.attempt == Attempt::Rename) {
            refusal @ Change::Refuse { .. } if self.policy.is_sealed() => refusal,
            Change::Refuse { .. } if self.is_own_process_file(path) => Change::OnBehalf,
            Change::Refuse { .. } if self.files.shared.is_free_for_tests(path) => Change::Shared,
            Change::Ignore if self.files.shared.is_made_by_a_test(path) => Change::Shared,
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
}

fn has_guarded_name(path: &Path) -> bool {
    has_credential_name(path) || has_agent_name(path) || last_name(path) == b"sendmail"
}
