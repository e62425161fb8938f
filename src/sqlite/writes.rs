//! Which pages of a database have had a committed write, as told by the writes to its files.
//!
//! The formats are at <https://sqlite.org/fileformat.html>.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use crate::model::{Actor, Writer};

/// The count of commits, in a database with a rollback journal.
pub(super) const CHANGE_COUNTER: Range<usize> = 24..28;
/// The parts of the first page that SQLite updates in passing: counters, the size and the freelist.
const BOOKKEEPING: [Range<usize>; 2] = [24..40, 92..100];
/// It comes before each page in the log. It begins with the page's number, and its next four bytes
/// are zero unless the frame ends a transaction.
const FRAME_HEADER: usize = 24;

/// Whether a page, with these bytes, differs from how it was.
pub(super) type Differs<'a> = &'a dyn Fn(u32, &[u8]) -> bool;

/// Each page that a commit has changed, with who did so first.
pub(crate) type Commits = BTreeMap<u32, Writer>;

#[derive(Default)]
pub(super) struct Writes {
    commits: Commits,
    /// By their offset in the file. A large transaction writes pages early, and may still roll back.
    uncommitted: BTreeMap<u64, Frame>,
    /// The file is getting the pages of a commit, which has begun with the first page.
    is_committing: bool,
    /// Whether any page has been written, committed or not.
    has_seen_pages: bool,
}

struct Frame {
    page: u32,
    differs: bool,
    is_last: bool,
}

impl Writes {
    /// `header` is the start of the file before this write.
    pub fn note_in_file(
        &mut self,
        (offset, bytes): (u64, &[u8]),
        header: &[u8],
        differs: Differs,
        by: &dyn Fn() -> Actor,
    ) {
        if !is_page(bytes) {
            return;
        }
        self.has_seen_pages = true;
        if is_checkpoint((offset, bytes), header) {
            return;
        }
        let page = (offset / bytes.len() as u64) as u32 + 1;
        self.is_committing |= page == 1 && bytes[CHANGE_COUNTER] != header[CHANGE_COUNTER];
        self.uncommitted
            .insert(offset, Frame { page, differs: differs(page, bytes), is_last: false });
        if self.is_committing {
            self.commit(u64::MAX, by);
        }
    }

    pub fn note_in_log(
        &mut self,
        (offset, bytes): (u64, &[u8]),
        differs: Differs,
        by: &dyn Fn() -> Actor,
    ) {
        if bytes.len() == FRAME_HEADER {
            let words = bytes.as_chunks().0;
            let (page, is_last) = (u32::from_be_bytes(words[0]), words[1] != [0; 4]);
            let frame = Frame { page, differs: false, is_last };
            self.uncommitted.insert(offset + FRAME_HEADER as u64, frame);
        } else if let Some(frame) = self.uncommitted.get_mut(&offset).filter(|_| is_page(bytes)) {
            (self.has_seen_pages, frame.differs) = (true, differs(frame.page, bytes));
            if frame.is_last {
                // Later frames are left over from a transaction that was rolled back.
                self.commit(offset, by);
            }
        }
    }

    /// A database with a rollback journal has been unlocked, so its transaction is over.
    pub fn note_unlock(&mut self) {
        self.is_committing = false;
        self.uncommitted.clear();
    }

    fn commit(&mut self, last_offset: u64, by: &dyn Fn() -> Actor) {
        for (offset, frame) in mem::take(&mut self.uncommitted) {
            if offset <= last_offset && frame.differs {
                self.commits.entry(frame.page).or_insert_with(|| Writer::now(by()));
            }
        }
    }

    /// The commits since the last call. `None` if no page was seen to be written: the portable guard
    /// sees none, and neither guard those of a SQLite that is built without `pwrite`.
    pub fn take(&mut self) -> Option<Commits> {
        mem::take(&mut self.has_seen_pages).then(|| mem::take(&mut self.commits))
    }
}

/// With a log, the file only ever gets copies of the pages there.
pub(super) fn is_checkpoint((offset, bytes): (u64, &[u8]), header: &[u8]) -> bool {
    is_page(bytes) && header[19] == 2 && (offset != 0 || bytes[19] == 2)
}

fn is_page(bytes: &[u8]) -> bool {
    bytes.len() >= 512 && bytes.len().is_power_of_two()
}

/// Whether two states of a page hold the same data.
pub(super) fn is_same_page(page: u32, mut old: Vec<u8>, new: &[u8]) -> bool {
    for part in BOOKKEEPING.into_iter().filter(|_| page == 1) {
        old[part.clone()].copy_from_slice(&new[part]);
    }
    old == new
}
