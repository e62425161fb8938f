//! Fills a template from a real database, for `copy_of`.

use mysql::prelude::Queryable;
use mysql::{Conn, Value};

use super::schema::Schema;
use super::{message_of, server};
use crate::audit;
use crate::config::ServerUrl;
use crate::databases::error::{Error, Result};

/// One INSERT has about this many values, or fewer if they take this many bytes.
const MOST_VALUES: usize = 5_000;
const MOST_BYTES: usize = 1 << 20;

pub(super) fn from_source(source: &ServerUrl, template: &ServerUrl) -> Result<()> {
    let (Some(from), Some(to)) = (&source.database, &template.database) else {
        return Err(Error::engine("it cannot be copied")("the URL of `copy_of` names no database"));
    };
    let mut reader = audit::mysql::begin_whole(source)?;
    reader.query_drop("SET NAMES utf8mb4")?;
    let schema = Schema::read(&mut reader, from)?;
    let columns = schema.columns(&mut reader)?;
    let mut writer = server::connect(template)?;
    schema.make(&mut server::connect(template)?, to, None, |table| {
        let Some(columns) = columns.get(&table.name) else { return Ok(()) };
        let copied = copy_rows(
            &mut reader,
            &table.sql_name(from),
            &mut writer,
            &table.sql_name(to),
            columns,
        );
        // The server's message could quote a real value.
        let cause =
            |error| super::code_of(&error).map_or(message_of(&error), |it| format!("error {it}"));
        copied.map_err(|error| table.failure(cause(error)))
    })
}

fn copy_rows(
    reader: &mut Conn,
    from: &str,
    writer: &mut Conn,
    to: &str,
    columns: &[String],
) -> mysql::Result<()> {
    let (list, row) = (columns.join(", "), format!("({})", vec!["?"; columns.len()].join(", ")));
    let mut insert = |values: Vec<Value>| {
        let rows = vec![row.as_str(); values.len() / columns.len()].join(", ");
        writer.exec_drop(format!("INSERT INTO {to} ({list}) VALUES {rows}"), values)
    };
    let (mut values, mut bytes) = (Vec::new(), 0);
    // A prepared statement, because the text protocol rounds floats.
    for row in reader.exec_iter(format!("SELECT {list} FROM {from}"), ())? {
        let row = row?.unwrap();
        bytes += row.iter().map(Value::bin_len).sum::<u64>() as usize;
        values.extend(row);
        if values.len() >= MOST_VALUES || bytes >= MOST_BYTES {
            insert(std::mem::take(&mut values))?;
            bytes = 0;
        }
    }
    if values.is_empty() { Ok(()) } else { insert(values) }
}
