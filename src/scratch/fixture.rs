//! All that a workspace is to be filled with. It is listed before it is copied, so that one job's
//! copy can serve the next.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::copy::{Choose, Copier, Destination, Entry};
use super::stat::Stat;

pub(crate) struct Fixture {
    destination: Destination,
    entries: Vec<(PathBuf, Entry)>,
    /// No entry was looked at before this.
    listed: SystemTime,
}

impl Fixture {
    /// `left_out` are folders that are not copied, although nothing marks them.
    pub fn new(workspace: &Path, left_out: Vec<PathBuf>) -> Self {
        let destination = Destination { folder: workspace.to_owned(), left_out };
        Self { destination, entries: Vec::new(), listed: SystemTime::now() }
    }

    /// Adds a copy of `from` at the relative path `place`. What was added earlier wins.
    pub fn add(&mut self, from: &Path, place: &Path, choose: Choose) -> io::Result<()> {
        self.destination.list((from, place), choose, &mut |copy, entry| {
            self.entries.push((copy, entry));
            Ok(())
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn copy(&self) -> io::Result<()> {
        let mut copier = Copier::default();
        self.entries.iter().try_for_each(|(copy, entry)| copier.make(copy, entry))?;
        copier.finish()
    }

    /// Whether a copy of `later` would be the same as one that was made of this.
    pub(super) fn can_stand_for(&self, later: &Self) -> bool {
        let is_same = |old: &Entry, new: &Entry| match (old, new) {
            (Entry::Folder(old), Entry::Folder(new)) => old == new,
            (Entry::Link(old), Entry::Link(new)) => old == new,
            (
                Entry::File { source, metadata, text },
                Entry::File { source: new_source, metadata: now, text: new_text },
            ) => {
                let old = Stat::of(metadata);
                (source.as_os_str(), text) == (new_source.as_os_str(), new_text)
                    && old.is_settled(self.listed)
                    && old.is_untouched(&Stat::of(now))
            }
            _ => false,
        };
        let mut pairs = self.entries.iter().zip(&later.entries);
        self.entries.len() == later.entries.len()
            && pairs
                .all(|(old, new)| old.0.as_os_str() == new.0.as_os_str() && is_same(&old.1, &new.1))
    }
}
