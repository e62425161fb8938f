//! An effect on a database and an audit, as `--json` gives them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value as Json;

use crate::model::audit::{
    Audited, ColumnChange, Edit, Extent, RowChange, SchemaChange, TableDiff, Value,
};
use crate::model::{DatabaseChange, DatabaseEffect};

#[derive(Serialize)]
pub(super) struct Effect<'a> {
    database: &'a str,
    #[serde(flatten)]
    change: Change<'a>,
    statements: Vec<Statement<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
enum Change<'a> {
    Rows { table: &'a str, edit: Edit, count: u64, first: Vec<Row<'a>> },
    Schema { object: &'a str, name: &'a str, edit: Edit },
    Undone { name: &'a str },
    Unread { reason: &'a str },
    Notified { channel: &'a str, payload: &'a str },
    Stopped { reason: &'a str },
}

#[derive(Serialize)]
struct Statement<'a> {
    text: &'a str,
    by: &'a [String],
}

#[derive(Serialize)]
struct Row<'a> {
    key: BTreeMap<&'a str, Json>,
    columns: Vec<&'a str>,
    before: BTreeMap<&'a str, Json>,
    after: BTreeMap<&'a str, Json>,
}

impl<'a> Effect<'a> {
    pub fn of(DatabaseEffect { database, change, statements, .. }: &'a DatabaseEffect) -> Self {
        let change = match change {
            &DatabaseChange::Rows { ref table, edit, count, ref first, .. } => {
                Change::Rows { table, edit, count, first: first.iter().map(Row::of).collect() }
            }
            DatabaseChange::Schema { kind, name, edit } => {
                Change::Schema { object: kind, name, edit: *edit }
            }
            DatabaseChange::Undone { name } => Change::Undone { name },
            DatabaseChange::Unread { reason } => Change::Unread { reason },
            DatabaseChange::Notified { channel, payload } => Change::Notified { channel, payload },
            DatabaseChange::Stopped { reason } => Change::Stopped { reason },
        };
        let statements = statements.iter().map(|it| Statement { text: &it.text, by: &it.by.0 });
        Self { database, change, statements: statements.collect() }
    }
}

#[derive(Serialize)]
pub(super) struct Audit<'a> {
    name: &'a str,
    unchanged: bool,
    report: &'a [String],
    read: Read,
    left_out: &'a [String],
    shared_blame: bool,
    tables: Vec<Table<'a>>,
    schema: Vec<Definition<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Read {
    Folder { files: u64 },
    Database { tables: usize, rows: u64 },
    Keys { keys: u64 },
}

#[derive(Serialize)]
struct Table<'a> {
    name: &'a str,
    added: u64,
    removed: u64,
    changed: u64,
    first: Vec<EditedRow<'a>>,
}

#[derive(Serialize)]
struct EditedRow<'a> {
    edit: Edit,
    #[serde(flatten)]
    row: Row<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    object: &'a str,
    name: &'a str,
    edit: Edit,
    columns: BTreeMap<&'a str, Edit>,
    before: Option<&'a str>,
    after: Option<&'a str>,
}

impl<'a> Audit<'a> {
    /// The finding holds values only where they were asked for.
    pub fn of(Audited { name, is_unchanged, lines, finding }: &'a Audited) -> Self {
        Self {
            name,
            unchanged: *is_unchanged,
            report: lines,
            read: match finding.diff.read {
                Extent::Folder { files } => Read::Folder { files },
                Extent::Database { ref tables, rows } => {
                    Read::Database { tables: tables.len(), rows }
                }
                Extent::Keys { keys } => Read::Keys { keys },
            },
            left_out: &finding.left_out,
            shared_blame: finding.shared_blame && !is_unchanged,
            tables: finding.diff.tables.iter().map(Table::of).collect(),
            schema: finding.diff.schema.iter().map(Definition::of).collect(),
        }
    }
}

impl<'a> Table<'a> {
    fn of(&TableDiff { ref name, added, removed, changed, ref rows }: &'a TableDiff) -> Self {
        let first = rows.iter().map(|row| EditedRow { edit: row.edit, row: Row::of(row) });
        Self { name, added, removed, changed, first: first.collect() }
    }
}

impl<'a> Definition<'a> {
    fn of(SchemaChange { kind, name, edit, columns, before, after }: &'a SchemaChange) -> Self {
        Self {
            object: kind,
            name,
            edit: *edit,
            columns: columns.iter().map(|(name, edit)| (&**name, *edit)).collect(),
            before: before.as_deref(),
            after: after.as_deref(),
        }
    }
}

impl<'a> Row<'a> {
    fn of(row: &'a RowChange) -> Self {
        let side = |of: fn(&ColumnChange) -> &Option<Value>| {
            let value =
                |column: &'a ColumnChange| Some((&*column.name, json(of(column).as_ref()?)));
            row.columns.iter().filter_map(value).collect()
        };
        Self {
            key: row.key.iter().map(|(name, value)| (&**name, json(value))).collect(),
            columns: row.columns.iter().map(|column| &*column.name).collect(),
            before: side(|column| &column.before),
            after: side(|column| &column.after),
        }
    }
}

fn json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Integer(number) => (*number).into(),
        Value::Real(number) if number.0.is_finite() => number.0.into(),
        Value::Text(text) => text.as_str().into(),
        Value::Real(_) | Value::Bytes(_) => value.to_string().into(),
    }
}
