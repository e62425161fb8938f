//! Who touched what in the scratch area. The walk knows what differs at the end; this adds the
//! order, the program, and the changes that were undone again.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{Actor, Data, Ledger, Room};
use crate::lock;

const MOST_TOUCHES: usize = 50_000;
const MOST_MISSES: usize = 5_000;

pub(crate) struct Touch {
    pub order: u64,
    pub by: Actor,
    pub is_folder: bool,
    /// False where the call may have changed nothing, as opening for writing does.
    pub is_change: bool,
    counts: bool,
    /// It was renamed onto another path, and is part of that one's change.
    pub is_draft: bool,
    /// What the file held until it was first touched.
    pub before: Option<Data>,
}

#[derive(Default)]
pub(crate) struct Touched {
    pub paths: BTreeMap<OsString, Touch>,
    /// Changes that found no room above, and that nothing permits.
    pub dropped: u64,
    pub leftovers: Option<Leftovers>,
    room: Room,
}

/// What a test that has ended left in the machine's temp folder. Dropping this removes it.
pub(crate) struct Leftovers {
    pub entries: Vec<PathBuf>,
    pub _owner: Box<dyn Send>,
}

#[derive(Default)]
pub(crate) struct Touches {
    touched: Mutex<Touched>,
    /// Paths in the workspace, or in a sealed home, that were looked for in vain.
    missed: Mutex<BTreeSet<OsString>>,
    ledger: Arc<Ledger>,
}

impl Touches {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self { ledger, touched: Mutex::default(), missed: Mutex::default() }
    }

    /// For a call that is yet to be made. `counts` says whether the change fails the test even if it
    /// is undone.
    pub fn note(
        &self,
        path: &Path,
        is_folder: bool,
        is_change: bool,
        counts: bool,
        by: impl FnOnce() -> Actor,
    ) {
        let touched = &mut *lock(&self.touched);
        // Half of the room is kept for those that count.
        let has_room = touched.paths.len() < if counts { MOST_TOUCHES } else { MOST_TOUCHES / 2 };
        match touched.paths.get_mut(path.as_os_str()) {
            Some(first) => first.is_change |= is_change,
            None if has_room => {
                let is_shown = !is_folder && self.ledger.shows(!counts);
                let before = is_shown.then(|| Data::of_file(path, touched.room)).flatten();
                before.iter().for_each(|data| touched.room.take(data));
                let (order, by) = (Ledger::now(), by());
                let touch =
                    Touch { order, by, is_folder, is_change, counts, is_draft: false, before };
                touched.paths.insert(path.into(), touch);
            }
            None => touched.dropped += u64::from(counts && is_change),
        }
    }

    /// What is written under one name and then moved to another is part of that one's change.
    /// If it was there from the start, the walk still finds it missing.
    pub fn note_move(&self, draft: &Path, to: &Path, is_permitted: bool) {
        let (paths, name) = (&mut lock(&self.touched).paths, draft.as_os_str());
        // Moving a file to where changes are not judged, or nowhere, must not hide it.
        let answers = is_permitted || paths.get(to.as_os_str()).is_some_and(|to| to.counts);
        if !answers || to.starts_with(draft) {
            return;
        }
        paths
            .range_mut(name.to_owned()..)
            .take_while(|(path, _)| path.as_encoded_bytes().starts_with(name.as_encoded_bytes()))
            .filter(|(path, _)| Path::new(path).starts_with(draft))
            .for_each(|(_, touch)| (touch.is_change, touch.is_draft) = (false, true));
    }

    pub fn note_miss(&self, path: &Path) {
        let missed = &mut lock(&self.missed);
        if missed.len() < MOST_MISSES {
            missed.insert(path.into());
        }
    }

    pub fn take_misses(&self) -> impl Iterator<Item = PathBuf> {
        mem::take(&mut *lock(&self.missed)).into_iter().map(PathBuf::from)
    }

    pub fn leave(&self, leftovers: Leftovers) {
        lock(&self.touched).leftovers = Some(leftovers);
    }

    pub fn take(&self) -> Touched {
        mem::take(&mut lock(&self.touched))
    }
}
