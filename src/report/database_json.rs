//! An effect on a database, as `--json` gives it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value as Json;

use crate::model::audit::{ColumnChange, Edit, RowChange, Value};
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
    pub fn of(DatabaseEffect { database, change, statements }: &'a DatabaseEffect) -> Self {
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
