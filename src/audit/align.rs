//! A cheap first pass over the rows. Rows mostly come in the same order on both sides, and dropping equal
//! neighbours costs far less than tallying them. Missing a pair is harmless: the tally finds it.

use std::collections::VecDeque;
use std::io;

use super::error::Result;
use super::rows::{RowDiffer, Side};

/// How many rows may come or go in one place without the sides falling out of step.
const LOOKAHEAD: usize = 16;
/// Looking ahead also stops after this many bytes.
const LOOKAHEAD_BYTES: usize = 1 << 20;

/// Drops the equal rows, and has `add` decode the others for the differ. Equal bytes must mean equal cells.
pub(super) fn feed<R: AsRef<[u8]>>(
    before: impl Iterator<Item = Result<R>>,
    after: impl Iterator<Item = Result<R>>,
    add: fn(&mut RowDiffer<'_>, Side, &[u8]) -> io::Result<()>,
    differ: &mut RowDiffer<'_>,
) -> Result<()> {
    let comparable = differ.has_same_columns();
    let (mut before, mut after) = (Window::new(before), Window::new(after));
    let mut add = |side, row: &R| add(differ, side, row.as_ref());
    loop {
        match (before.next()?, after.next()?) {
            (None, None) => return Ok(()),
            (Some(old), Some(new)) if comparable => {
                if old.as_ref() == new.as_ref() {
                } else if after.has_ahead(&old)? {
                    add(Side::After, &new)?;
                    before.ahead.push_front(old);
                } else if before.has_ahead(&new)? {
                    add(Side::Before, &old)?;
                    after.ahead.push_front(new);
                } else {
                    add(Side::Before, &old)?;
                    add(Side::After, &new)?;
                }
            }
            (old, new) => {
                old.map_or(Ok(()), |old| add(Side::Before, &old))?;
                new.map_or(Ok(()), |new| add(Side::After, &new))?;
            }
        }
    }
}

/// The `add` for rows that `Cell::encode` wrote.
#[cfg(any(feature = "sqlite", feature = "mysql", feature = "redis"))]
pub(super) fn add_cells(differ: &mut RowDiffer<'_>, side: Side, row: &[u8]) -> io::Result<()> {
    differ.add(side, &super::cell::Cell::decode_all(row))
}

struct Window<R, I> {
    ahead: VecDeque<R>,
    rest: std::iter::Fuse<I>,
}

impl<R: AsRef<[u8]>, I: Iterator<Item = Result<R>>> Window<R, I> {
    fn new(rows: I) -> Self {
        Self { ahead: VecDeque::new(), rest: rows.fuse() }
    }

    fn next(&mut self) -> Result<Option<R>> {
        match self.ahead.pop_front() {
            None => self.rest.next().transpose(),
            row => Ok(row),
        }
    }

    fn has_ahead(&mut self, wanted: &R) -> Result<bool> {
        let wanted = wanted.as_ref();
        let mut bytes = 0;
        for index in 0..LOOKAHEAD {
            if index == self.ahead.len() {
                let Some(row) = self.rest.next() else { break };
                self.ahead.push_back(row?);
            }
            let row = self.ahead[index].as_ref();
            bytes += row.len();
            if row == wanted || bytes > LOOKAHEAD_BYTES {
                return Ok(row == wanted);
            }
        }
        Ok(false)
    }
}
