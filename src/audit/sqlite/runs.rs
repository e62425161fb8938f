//! Which of a table's rows may differ, and reading those.

use std::collections::HashSet;
use std::ops::Range;

use rusqlite::types::ValueRef;
use rusqlite::{Row, Statement, params_from_iter};

use super::btree::Cursor;
use super::schema::Storage;
use crate::audit::catalog::Table;
use crate::audit::cell::Cell;
use crate::audit::error::{Error, ErrorKind, Result};
use crate::model::audit::Real;

/// A run goes on over this many equal rows, which bounds the queries and the memory.
const LONGEST_GAP: u64 = 32;

/// Neighbouring rows.
pub(super) struct Run {
    /// The first and the last. `None` for the whole of a table that cannot be read by rowid.
    rowids: Option<[i64; 2]>,
    /// Their places in the table.
    rows: Range<u64>,
}

impl Run {
    pub fn whole(table: &Table<Storage>) -> Self {
        Self { rowids: table.storage.by_rowid.then_some([i64::MIN, i64::MAX]), rows: 0..table.rows }
    }
}

/// Where the stored rows of a table differ, before and after, wherever their pages now lie. The
/// `intact` leaves are the same on both sides, and are not read.
pub(super) fn differing(
    mut sides: [Cursor<'_>; 2],
    intact: &HashSet<u32>,
) -> Result<Vec<[Run; 2]>> {
    let mut runs: Vec<[Run; 2]> = Vec::new();
    loop {
        let [old, new] = &mut sides;
        let same = match (old.leaf_ahead(), new.leaf_ahead()) {
            (Some(old), Some(new)) if old.page == new.page && intact.contains(&old.page) => {
                old.rows
            }
            _ => old.same_rows(new)?,
        };
        if same > 0 {
            sides.iter_mut().for_each(|side| side.advance(same));
            continue;
        }
        let next = [old.rowid()?, new.rowid()?];
        let Some(rowid) = next.into_iter().flatten().min() else {
            return Ok(runs);
        };
        if runs.last().is_none_or(|[last, _]| old.passed - last.rows.end > LONGEST_GAP) {
            let run = |side: &Cursor| Run { rowids: None, rows: side.passed..side.passed };
            runs.push(sides.each_ref().map(run));
        }
        for ((side, next), run) in
            sides.iter_mut().zip(next).zip(runs.last_mut().into_iter().flatten())
        {
            side.advance(u16::from(next == Some(rowid)));
            run.rows.end = side.passed;
            run.rowids.get_or_insert([rowid; 2])[1] = rowid;
        }
    }
}

/// A run's rows, encoded. Fails unless the query finds as many as the pages hold.
pub(super) fn rows<'a>(
    query: Option<(&'a mut Statement<'_>, &Run)>,
) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<'a>> {
    let (mut rows, mut expected, mut width) = (None, 0, 0);
    if let Some((statement, run)) = query {
        (expected, width) = (run.rows.end - run.rows.start, statement.column_count());
        rows = Some(statement.query(params_from_iter(run.rowids.into_iter().flatten()))?);
    }
    let mut found = 0;
    Ok(std::iter::from_fn(move || match rows.as_mut()?.next() {
        Ok(Some(row)) => {
            found += 1;
            Some(encode(row, width))
        }
        Ok(None) if found == expected => None,
        Ok(None) => Some(Err(Error::new(ErrorKind::Corrupt, "rows are out of order"))),
        Err(error) => Some(Err(error.into())),
    }))
}

fn encode(row: &Row<'_>, width: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(24 * width);
    for index in 0..width {
        let cell = match row.get_ref(index)? {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(number) => Cell::Integer(number),
            ValueRef::Real(number) => Cell::Real(Real(number)),
            ValueRef::Text(text) => Cell::Text(text),
            ValueRef::Blob(bytes) => Cell::Bytes(bytes),
        };
        cell.encode(&mut bytes);
    }
    Ok(bytes)
}
