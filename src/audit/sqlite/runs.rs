//! Reading the rows of some of a table's pages.

use std::collections::HashSet;

use rusqlite::types::ValueRef;
use rusqlite::{Row, Statement, params_from_iter};

use super::schema::Storage;
use crate::audit::cell::Cell;
use crate::audit::error::{Error, ErrorKind, Result};
use crate::model::audit::Real;

/// Neighbouring pages.
pub(super) struct Run {
    /// The first and the last. `None` for the whole of a table that cannot be read by rowid.
    rowids: Option<[i64; 2]>,
    rows: u64,
}

/// All of a table's pages but the intact ones.
pub(super) fn runs(table: &Storage, intact: &HashSet<u32>) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut first = i64::MIN;
    for leaves in table.leaves.chunk_by(|a, b| intact.contains(&a.page) == intact.contains(&b.page))
    {
        let last = leaves[leaves.len() - 1].last_rowid;
        if !intact.contains(&leaves[0].page) {
            let rows = leaves.iter().map(|leaf| u64::from(leaf.rows)).sum();
            runs.push(Run { rowids: table.by_rowid.then_some([first, last]), rows });
        }
        first = last.saturating_add(1);
    }
    runs
}

/// A run's rows, encoded. Fails unless the query finds as many as the pages hold.
pub(super) fn rows<'a>(
    query: Option<(&'a mut Statement<'_>, &Run)>,
) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<'a>> {
    let (mut rows, mut expected, mut width) = (None, 0, 0);
    if let Some((statement, run)) = query {
        (expected, width) = (run.rows, statement.column_count());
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
