//! The real files that sealed tests changed or deleted. The seal lets that happen, and lists it.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::resolve::Target;
use crate::model::{Action, Actor, Change, Effect, Ledger};

/// Files past this many are not listed. As many new names are remembered besides.
const MOST_WATCHED: usize = 50_000;

pub(in crate::backend::linux::guard) struct RealChanges {
    began: SystemTime,
    /// `None` for a name that was free when a test first used it.
    watched: HashMap<PathBuf, Option<Original>>,
    new_names: usize,
}

/// A file as it was before the first call that could have changed it.
struct Original {
    state: State,
    order: u64,
    by: Actor,
}

#[derive(PartialEq)]
struct State {
    inode: u64,
    mode_and_owner: [u32; 3],
    /// The length and the time. `None` for a folder, whose entries are listed themselves.
    content: Option<(u64, i64, i64)>,
}

impl State {
    fn of(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            mode_and_owner: [file.mode(), file.uid(), file.gid()],
            content: (!file.is_dir()).then(|| (file.len(), file.mtime(), file.mtime_nsec())),
        }
    }
}

impl Default for RealChanges {
    fn default() -> Self {
        Self { began: SystemTime::now(), watched: HashMap::new(), new_names: 0 }
    }
}

impl RealChanges {
    /// Creation times alone would not tell new files from real ones: they are coarse, or missing.
    fn note_new_name(&mut self, path: &Path) {
        if self.new_names < MOST_WATCHED {
            self.new_names += 1;
            self.watched.insert(path.to_owned(), None);
        }
    }

    fn is_new(&self, file: &Metadata) -> bool {
        file.created().is_ok_and(|created| created > self.began)
    }

    fn is_worth_watching(&self, file: &Metadata) -> bool {
        (file.is_file() || file.is_dir() || file.is_symlink())
            && !self.is_new(file)
            && self.watched.len() - self.new_names < MOST_WATCHED
    }
}

impl Guard<'_> {
    /// A sealed test's call is about to go through, and may change `target`.
    pub(super) fn watch_real_file(&mut self, target: &Target, is_folder: bool) {
        let (path, changes) = (&target.path, &mut self.files.real_changes);
        if changes.watched.contains_key(path) || self.policy.is_disposable(path, is_folder) {
            return;
        }
        match path.symlink_metadata() {
            Err(_) => changes.note_new_name(path),
            Ok(file) if changes.is_worth_watching(&file) && !is_in_cache(path) => {
                let by = self.family.actor(target.thread);
                let original = Original { state: State::of(&file), order: Ledger::now(), by };
                changes.watched.insert(path.clone(), Some(original));
            }
            Ok(_) => {}
        }
    }

    /// Whether a file is real: no sealed test has made it, and somebody would miss it.
    pub(super) fn was_there_before(&self, path: &Path) -> bool {
        let changes = &self.files.real_changes;
        !self.policy.is_disposable(path, false)
            && !matches!(changes.watched.get(path), Some(None))
            && path.metadata().is_ok_and(|file| !changes.is_new(&file))
            && !is_in_cache(path)
    }

    /// Records what has become of the real files. Call it once the sealed process has ended.
    pub fn list_real_changes(&mut self) {
        for (path, original) in std::mem::take(&mut self.files.real_changes).watched {
            let Some(Original { state, order, by }) = original else { continue };
            let change = match path.symlink_metadata() {
                Ok(file) if State::of(&file) == state => continue,
                Ok(_) => Change::Modified,
                Err(_) => Change::Deleted,
            };
            let path =
                self.policy.places.show(&path) + if state.content.is_none() { "/" } else { "" };
            let effect = Effect::new(Action::Changed { path, change }, by);
            self.launch.ledger.record_at(order, Effect { permitted: true, ..effect });
        }
    }
}

/// Cargo puts this tag in its target folder, wherever that is. So do pytest, mypy and others.
fn is_in_cache(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.join("CACHEDIR.TAG").exists())
}
