//! Answers the calls that open, change or run files.

mod accounts;
mod calls;
mod change;
mod database;
mod exec;
mod gate;
mod gradual_copy;
mod habits;
mod ioctl;
mod lent;
mod lookups;
mod on_behalf;
mod open;
mod private_copy;
mod real_changes;
mod shared_folder;
mod terminal;

use std::collections::HashSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use calls::{FILES, LEGACY};
pub(super) use lent::DATABASES;
pub(super) use lookups::LOOKUPS;

use super::Guard;
use crate::config::paths::machine_temp;
use crate::model::{Leftovers, Touches};

/// What the guard remembers about files outside the scratch area.
#[derive(Default)]
pub(super) struct Files {
    pub shared: shared_folder::SharedFolders,
    /// Where to report what is left in the machine's temp folder, once the test has claimed a name.
    touches: Option<Arc<Touches>>,
    /// A sealed test may make a `.env`, a mock `sendmail` or an agent's socket anywhere, and use it.
    pub lookalikes: HashSet<PathBuf>,
    real_changes: real_changes::RealChanges,
}

impl Drop for Files {
    fn drop(&mut self) {
        if let Some(touches) = &self.touches {
            let shared = mem::take(&mut self.shared);
            let mut entries = shared.leftovers();
            entries.retain(|entry| entry.starts_with(machine_temp()));
            touches.leave(Leftovers { entries, _owner: Box::new(shared) });
        }
    }
}

impl Guard<'_> {
    /// Whether `path`, in a test's part of a shared folder, is or holds what this test did not make.
    fn holds_others_files(&mut self, path: &Path) -> bool {
        !self.policy.is_test_ground(path) && self.files.shared.is_made_by_a_test(path) && {
            // A socket may have been bound just now.
            self.retry_all();
            self.files.shared.holds_others_files(path)
        }
    }

    /// Whether only tests can have put something at `path`.
    pub(super) fn is_test_ground(&self, path: &Path) -> bool {
        self.policy.is_test_ground(path)
            || (!self.policy.is_sealed() && self.files.shared.is_made_by_a_test(path))
    }
}
