//! What an audit found, as plain data.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One audit's result, redacted and worded. This is the form that crosses the wire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Audited {
    pub name: String,
    pub is_unchanged: bool,
    pub lines: Vec<String>,
    pub finding: Finding,
}

/// One source, compared with itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub name: String,
    /// What `leave_out` kept from being compared.
    pub left_out: Vec<String>,
    /// Whether other tests ran at the same time, and may be the cause.
    pub shared_blame: bool,
    pub diff: Diff,
}

/// How far one pass over one source has come.
#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub source: String,
    /// In the source's own unit: entries, pages, chunks or rows.
    pub done: u64,
    pub total: Option<u64>,
}

pub(crate) type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

/// How a source differs from an earlier snapshot of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diff {
    /// How much was compared.
    pub read: Extent,
    /// The tables whose rows differ, by name. A folder is one table, `files`.
    pub tables: Vec<TableDiff>,
    /// The definitions, sequences and settings that differ.
    pub schema: Vec<SchemaChange>,
}

impl Diff {
    /// Whether nothing differs.
    pub fn is_unchanged(&self) -> bool {
        self.tables.is_empty() && self.schema.is_empty()
    }

    /// The rows of one table that differ, in order of key.
    ///
    /// # Panics
    ///
    /// If neither snapshot has that table, so that a misspelt name cannot pass for "no rows".
    #[track_caller]
    pub fn rows(&self, table: &str) -> &[RowChange] {
        let known = match &self.read {
            Extent::Folder { .. } => table == Extent::FOLDER_TABLE,
            Extent::Database { tables, .. } => tables.iter().any(|name| name == table),
            // A table is there only while it has keys.
            Extent::Keys { .. } => true,
        };
        assert!(known, "no table {table:?} was compared; read: {:?}", self.read);
        self.tables.iter().find(|diff| diff.name == table).map_or(&[], |diff| &diff.rows)
    }

    /// Those of [`Self::rows`] that are new.
    #[track_caller]
    pub fn added(&self, table: &str) -> Vec<&RowChange> {
        self.edited(table, Edit::Added)
    }

    /// Those of [`Self::rows`] that kept their key.
    #[track_caller]
    pub fn changed(&self, table: &str) -> Vec<&RowChange> {
        self.edited(table, Edit::Changed)
    }

    /// Those of [`Self::rows`] that are gone.
    #[track_caller]
    pub fn removed(&self, table: &str) -> Vec<&RowChange> {
        self.edited(table, Edit::Removed)
    }

    #[track_caller]
    fn edited(&self, table: &str, edit: Edit) -> Vec<&RowChange> {
        self.rows(table).iter().filter(|row| row.edit == edit).collect()
    }
}

/// How much an audit read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Extent {
    /// Of a folder.
    Folder {
        /// Everything in it that is no folder, at the end.
        files: u64,
    },
    /// Of a database.
    Database {
        /// The tables of either snapshot.
        tables: Vec<String>,
        /// Their rows, at the end.
        rows: u64,
    },
    /// Of Redis.
    Keys {
        /// How many there are, at the end.
        keys: u64,
    },
}

impl Extent {
    pub(crate) const FOLDER_TABLE: &str = "files";
    /// Stands for tables that are not named, such as those that `FLUSHALL` empties.
    pub(crate) const ANY_TABLE: &str = "*";
}

/// How one table's rows differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableDiff {
    /// Outside the default schema, `schema.table`.
    pub name: String,
    /// How many rows are new.
    pub added: u64,
    /// How many rows are gone.
    pub removed: u64,
    /// How many rows kept their key and changed otherwise.
    pub changed: u64,
    /// Those rows in order of key: all of them for a test, the first few in a report.
    pub rows: Vec<RowChange>,
}

impl TableDiff {
    pub(crate) fn count(&self, edit: Edit) -> u64 {
        match edit {
            Edit::Added => self.added,
            Edit::Removed => self.removed,
            Edit::Changed => self.changed,
        }
    }
}

/// What became of a row or a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// It is new.
    Added,
    /// It is gone.
    Removed,
    /// It differs.
    Changed,
}

/// One row that differs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RowChange {
    /// The key's columns and values. Empty where the table has no key.
    pub key: Vec<(String, Value)>,
    /// What became of the row.
    pub edit: Edit,
    /// The columns that differ; for a row that is new or gone, all of them.
    pub columns: Vec<ColumnChange>,
}

impl RowChange {
    /// What a column held before, if it differs.
    pub fn before(&self, column: &str) -> Option<&Value> {
        self.column(column)?.before.as_ref()
    }

    /// What a column holds now, if it differs.
    pub fn after(&self, column: &str) -> Option<&Value> {
        self.column(column)?.after.as_ref()
    }

    fn column(&self, name: &str) -> Option<&ColumnChange> {
        self.columns.iter().find(|column| column.name == name)
    }
}

/// One column of a row that differs. A report holds its values only on request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnChange {
    /// The column's name.
    pub name: String,
    /// Its value in the earlier snapshot.
    pub before: Option<Value>,
    /// Its value now.
    pub after: Option<Value>,
}

/// A definition, sequence or setting that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SchemaChange {
    /// Such as `table`, `view`, `trigger`, `index`, `sequence` or `setting`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// What became of it.
    pub edit: Edit,
    /// For a table that changed, the columns that were added or removed.
    pub columns: Vec<(String, Edit)>,
    /// Its earlier definition. A report holds it only on request.
    pub before: Option<String>,
    /// Its definition now. A report holds it only on request.
    pub after: Option<String>,
}

/// A stored value. Two are equal if type and bytes are: `1` is not `1.0`, nor `0.0` `-0.0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// SQL's `NULL`.
    Null,
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Real(Real),
    /// Text, or any other type as the server prints it.
    Text(String),
    /// Bytes, or text that is not UTF-8.
    Bytes(Vec<u8>),
}

/// A floating-point number that compares by its bits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Real(pub f64);

impl Ord for Real {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Real {}

impl Hash for Real {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.to_bits().hash(hasher);
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Real(Real(number))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}
