//! The difference of two multisets of rows, in linear time and bounded memory.
//!
//! A row from before counts -1 and a row from after +1, so equal rows cancel as they meet. When
//! too many are waiting, they are split into files by key, and each file is tallied by itself.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::Path;

use super::spool::Spool;

const MEMORY_BUDGET: usize = 12 << 20;
/// What the map and the allocator spend on a row, beside its bytes.
const ROW_OVERHEAD: usize = 128;
const PARTS: usize = 64;
/// Rows that share a key always land in the same file, so the splitting has to stop somewhere.
const DEEPEST: u8 = 4;

/// An encoded row, which starts with its key.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Keyed {
    pub bytes: Vec<u8>,
    /// Zero for a row without a key.
    pub key_length: usize,
}

impl Keyed {
    /// What it is matched by: its key, or all of it.
    fn identity(&self) -> &[u8] {
        if self.key_length == 0 { &self.bytes } else { &self.bytes[..self.key_length] }
    }
}

/// A row, and how many more of it there are after than before.
pub(super) type Surplus = (Keyed, i64);

pub(super) struct Tally<'a> {
    folder: &'a Path,
    waiting: HashMap<Keyed, i64>,
    weight: usize,
    budget: usize,
    parts: Vec<Spool>,
    depth: u8,
}

impl<'a> Tally<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self::with_budget(folder, MEMORY_BUDGET, 0)
    }

    fn with_budget(folder: &'a Path, budget: usize, depth: u8) -> Self {
        let (waiting, parts) = Default::default();
        Self { folder, waiting, weight: 0, budget, parts, depth }
    }

    pub fn add(&mut self, row: Keyed, count: i64) -> io::Result<()> {
        let weight = row.bytes.capacity() + ROW_OVERHEAD;
        match self.waiting.entry(row) {
            Entry::Occupied(entry) if *entry.get() == -count => {
                self.weight -= entry.remove_entry().0.bytes.capacity() + ROW_OVERHEAD;
            }
            Entry::Occupied(mut entry) => *entry.get_mut() += count,
            Entry::Vacant(entry) => {
                entry.insert(count);
                self.weight += weight;
            }
        }
        if self.weight > self.budget && self.waiting.len() > 2 && self.depth < DEEPEST {
            self.spill()?;
        }
        Ok(())
    }

    /// Visits the rows that did not cancel, those of one key together.
    pub fn finish(mut self, visit: &mut dyn FnMut(&[Surplus])) -> io::Result<()> {
        if self.parts.is_empty() {
            let mut rows: Vec<Surplus> = self.waiting.into_iter().collect();
            rows.sort_unstable();
            rows.chunk_by(|(a, _), (b, _)| a.identity() == b.identity()).for_each(visit);
            return Ok(());
        }
        self.spill()?;
        drop(self.waiting);
        for part in self.parts {
            let mut tally = Self::with_budget(self.folder, self.budget, self.depth + 1);
            let end = part.end();
            for record in part.finish()?.records(0..end)? {
                let mut bytes = record?;
                let count = pop_word(&mut bytes)? as i64;
                let key_length = pop_word(&mut bytes)? as usize;
                tally.add(Keyed { bytes, key_length }, count)?;
            }
            tally.finish(visit)?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        while self.parts.len() < PARTS {
            self.parts.push(Spool::new(self.folder)?);
        }
        for (mut row, count) in self.waiting.drain() {
            // It is not seeded, so that equal sets of rows are visited in the same order.
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            let part = hasher.hash_one((self.depth, row.identity())) as usize % PARTS;
            row.bytes.extend_from_slice(&(row.key_length as u64).to_le_bytes());
            row.bytes.extend_from_slice(&count.to_le_bytes());
            self.parts[part].push(&row.bytes)?;
        }
        self.weight = 0;
        Ok(())
    }
}

fn pop_word(bytes: &mut Vec<u8>) -> io::Result<u64> {
    let word = *bytes.last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    bytes.truncate(bytes.len() - word.len());
    Ok(u64::from_le_bytes(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_were_dealt_out_to_files_still_cancel_and_pair_up() {
        let folder = tempfile::tempdir().unwrap();
        let mut tally = Tally::with_budget(folder.path(), 20 * ROW_OVERHEAD, 0);
        let row = |key: u16, value| Keyed {
            bytes: [&key.to_be_bytes()[..], &[value]].concat(),
            key_length: 2,
        };
        for key in 0..3000 {
            tally.add(row(key, 0), -1).unwrap();
        }
        for key in 1..3000 {
            tally.add(row(key, u8::from(key == 7)), 1).unwrap();
        }
        assert!(!tally.parts.is_empty());

        let mut groups = Vec::<Vec<_>>::new();
        let mut keep = |group: &[Surplus]| {
            groups.push(group.iter().map(|(row, count)| (row.bytes.clone(), *count)).collect());
        };
        tally.finish(&mut keep).unwrap();
        groups.sort();
        assert_eq!(
            groups,
            [vec![(vec![0, 0, 0], -1)], vec![(vec![0, 7, 0], -1), (vec![0, 7, 1], 1)]]
        );
    }
}
