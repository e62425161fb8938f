//! The one diff of rows. A source feeds it every row that may differ, from either side, in any
//! order.

use std::collections::{BTreeMap, BinaryHeap};
use std::io;
use std::path::Path;

use super::cell::Cell;
use super::excerpt::excerpt;
use super::tally::{Keyed, Surplus, Tally};
use crate::model::audit::{ColumnChange, Edit, Extent, RowChange, TableDiff, Value};

/// A report puts the rows of any more tables together, so that its memory is bounded.
const MOST_TABLES: usize = 20_000;

/// A table's columns, and those of them that identify a row.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Shape {
    pub columns: Vec<String>,
    pub key: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Before,
    After,
}

/// How much of what differs is kept. The counts are always whole.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    pub rows_per_table: usize,
    pub values: bool,
}

pub(super) struct RowDiffer<'a> {
    /// The key's columns, then the other columns of either side. One that a side lacks is NULL.
    columns: Vec<String>,
    key_width: usize,
    /// For each side, where its rows have each of `columns`.
    positions: [Vec<Option<usize>>; 2],
    tally: Tally<'a>,
}

impl<'a> RowDiffer<'a> {
    /// A side is `None` where it has no such table.
    pub fn new(before: Option<&Shape>, after: Option<&Shape>, store: &'a Path) -> Self {
        let mut columns = match (before, after) {
            (Some(before), Some(after)) if before.key != after.key => Vec::new(),
            _ => before.or(after).map(|shape| shape.key.clone()).unwrap_or_default(),
        };
        let key_width = columns.len();
        for name in after.into_iter().chain(before).flat_map(|shape| &shape.columns) {
            if !columns.contains(name) {
                columns.push(name.clone());
            }
        }
        let positions = [before, after].map(|shape| {
            columns.iter().map(|name| shape?.columns.iter().position(|own| own == name)).collect()
        });
        Self { columns, key_width, positions, tally: Tally::new(store) }
    }

    /// Whether both sides have the same columns in the same order.
    #[cfg(any(feature = "sqlite", feature = "__servers"))]
    pub fn has_same_columns(&self) -> bool {
        self.positions[0] == self.positions[1]
    }

    /// Takes a row whose cells are in the order of that side's columns.
    pub fn add(&mut self, side: Side, cells: &[Cell<'_>]) -> io::Result<()> {
        let mut row = Keyed { bytes: Vec::with_capacity(16 * cells.len()), key_length: 0 };
        let mut has_key = true;
        for (index, position) in self.positions[side as usize].iter().enumerate() {
            let cell = position.map_or(Cell::Null, |position| cells[position]);
            cell.encode(&mut row.bytes);
            if index < self.key_width {
                // SQLite lets any number of rows have NULL for a key.
                has_key &= !matches!(cell, Cell::Null);
                row.key_length = if has_key { row.bytes.len() } else { 0 };
            }
        }
        self.tally.add(row, if matches!(side, Side::Before) { -1 } else { 1 })
    }

    /// `None` if no row differs.
    pub fn finish(self, name: &str, detail: Detail) -> io::Result<Option<TableDiff>> {
        Ok(self.finish_by(|_| name.to_owned(), detail)?.pop())
    }

    /// For rows of one shape that belong to many tables. `table_of` is given an encoded row.
    pub fn finish_by(
        self,
        table_of: impl Fn(&[u8]) -> String,
        detail: Detail,
    ) -> io::Result<Vec<TableDiff>> {
        let mut tables = BTreeMap::new();
        self.tally.finish(&mut |group| {
            let mut name = table_of(&group[0].0.bytes);
            let is_full = tables.len() >= MOST_TABLES.max(detail.rows_per_table);
            if is_full && !tables.contains_key(&name) {
                name = Extent::ANY_TABLE.to_owned();
            }
            let findings = tables.entry(name).or_insert_with_key(|name| Findings {
                columns: &self.columns,
                key_width: self.key_width,
                detail,
                table: TableDiff { name: name.clone(), ..TableDiff::default() },
                first: BinaryHeap::new(),
            });
            findings.take(group);
        })?;
        let sorted = |it: Findings| TableDiff { rows: it.first.into_sorted_vec(), ..it.table };
        Ok(tables.into_values().map(sorted).collect())
    }
}

struct Findings<'a> {
    columns: &'a [String],
    key_width: usize,
    detail: Detail,
    table: TableDiff,
    /// The rows with the smallest keys so far.
    first: BinaryHeap<RowChange>,
}

impl Findings<'_> {
    fn take(&mut self, same_key: &[Surplus]) {
        if let [(before, -1), (after, 1)] | [(after, 1), (before, -1)] = same_key {
            self.table.changed += 1;
            return self.list(Edit::Changed, after, Some(before));
        }
        for (row, surplus) in same_key {
            let (edit, total) = match surplus {
                1.. => (Edit::Added, &mut self.table.added),
                _ => (Edit::Removed, &mut self.table.removed),
            };
            *total += surplus.unsigned_abs();
            for _ in 0..self.detail.rows_per_table.min(surplus.unsigned_abs() as usize) {
                self.list(edit, row, None);
            }
        }
    }

    fn list(&mut self, edit: Edit, row: &Keyed, earlier: Option<&Keyed>) {
        let key_cells = Cell::decode_all(&row.bytes[..row.key_length]);
        let key: Vec<(String, Value)> = self.columns[..self.key_width]
            .iter()
            .zip(key_cells)
            .map(|(name, cell)| (name.clone(), cell.to_value()))
            .collect();
        let is_full = self.first.len() >= self.detail.rows_per_table;
        if is_full && self.first.peek().is_none_or(|last| (&last.key, last.edit) <= (&key, edit)) {
            return;
        }
        let columns = self.column_changes(edit, row, earlier);
        self.first.push(RowChange { key, edit, columns });
        if is_full {
            self.first.pop();
        }
    }

    fn column_changes(
        &self,
        edit: Edit,
        row: &Keyed,
        earlier: Option<&Keyed>,
    ) -> Vec<ColumnChange> {
        let earlier = earlier.map(|row| Cell::decode_all(&row.bytes));
        // A test gets every row, and each value whole.
        let is_for_test = self.detail.rows_per_table == usize::MAX;
        let shown = |cell: Option<Cell<'_>>, other| {
            let cell = cell.filter(|_| self.detail.values)?;
            Some(if is_for_test { cell.to_value() } else { excerpt(cell, other) })
        };
        let mut changes = Vec::new();
        for (index, cell) in Cell::decode_all(&row.bytes).into_iter().enumerate() {
            let (before, after) = match &earlier {
                Some(earlier) if earlier[index] == cell => continue,
                Some(earlier) => (Some(earlier[index]), Some(cell)),
                None if edit == Edit::Added => (None, Some(cell)),
                None => (Some(cell), None),
            };
            let name = self.columns[index].clone();
            changes.push(ColumnChange {
                name,
                before: shown(before, after),
                after: shown(after, before),
            });
        }
        changes
    }
}
