//! Who touched what in the scratch area. The walk knows what differs at the end; this adds the
//! order, the program, and the changes that were undone again.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Actor, Ledger};
use crate::lock;

const MOST_TOUCHES: usize = 50_000;
const MOST_MISSES: usize = 200;

pub(crate) struct Touch {
    pub order: u64,
    pub by: Actor,
    pub is_folder: bool,
    /// False where the call may have changed nothing, as opening for writing does.
    pub is_change: bool,
}

#[derive(Default)]
pub(crate) struct Touched {
    pub paths: BTreeMap<OsString, Touch>,
    /// Changes that found no room above, and that nothing permits.
    pub dropped: u64,
    /// Paths in the workspace that were looked for in vain.
    pub missed: Vec<PathBuf>,
    pub leftovers: Option<Leftovers>,
}

/// What a test that has ended left in the machine's temp folder. Dropping this removes it.
pub(crate) struct Leftovers {
    pub entries: Vec<PathBuf>,
    pub _owner: Box<dyn Send>,
}

#[derive(Default)]
pub(crate) struct Touches(Mutex<Touched>);

impl Touches {
    /// `counts` says whether the change fails the test even if it is undone.
    pub fn note(
        &self,
        path: &Path,
        is_folder: bool,
        is_change: bool,
        counts: bool,
        by: impl FnOnce() -> Actor,
    ) {
        let touched = &mut *lock(&self.0);
        // Half of the room is kept for those that count.
        let has_room = touched.paths.len() < if counts { MOST_TOUCHES } else { MOST_TOUCHES / 2 };
        match touched.paths.get_mut(path.as_os_str()) {
            Some(first) => first.is_change |= is_change,
            None if has_room => {
                touched.paths.insert(
                    path.into(),
                    Touch { order: Ledger::now(), by: by(), is_folder, is_change },
                );
            }
            None => touched.dropped += u64::from(counts && is_change),
        }
    }

    /// What is written under one name and then moved to a permitted one is part of that write.
    /// If it was there from the start, the walk still finds it missing.
    pub fn excuse_draft(&self, draft: &Path) {
        let (paths, name) = (&mut lock(&self.0).paths, draft.as_os_str());
        paths
            .range_mut(name.to_owned()..)
            .take_while(|(path, _)| path.as_encoded_bytes().starts_with(name.as_encoded_bytes()))
            .filter(|(path, _)| Path::new(path).starts_with(draft))
            .for_each(|(_, touch)| touch.is_change = false);
    }

    pub fn note_miss(&self, path: &Path) {
        let missed = &mut lock(&self.0).missed;
        if missed.len() < MOST_MISSES {
            missed.push(path.to_owned());
        }
    }

    pub fn leave(&self, leftovers: Leftovers) {
        lock(&self.0).leftovers = Some(leftovers);
    }

    pub fn take(&self) -> Touched {
        mem::take(&mut lock(&self.0))
    }
}
