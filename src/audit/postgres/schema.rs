//! Finds everything in a database.

use postgres::types::Type;
use postgres::{Row, Transaction};
use serde::{Deserialize, Serialize};

use super::{connections, large_objects, record};
use crate::audit::Context;
use crate::audit::catalog::Definitions;
use crate::audit::error::{Error, ErrorKind, Result};
use crate::audit::rows::Shape;

const RELATIONS: &str = concat!(include_str!("common.sql"), include_str!("relations.sql"));
const DEFINITIONS: &str = concat!(include_str!("common.sql"), include_str!("definitions.sql"));
const OBJECTS: &str = concat!(include_str!("common.sql"), include_str!("objects.sql"));

/// A table, a partition or a materialised view.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Relation {
    pub oid: u32,
    pub name: String,
    /// Qualified and quoted by the server.
    pub sql_name: String,
    pub shape: Shape,
    /// The expression for a row as bytes.
    pub record: String,
    /// While this stays the same, so do the rows' places and their meaning.
    pub identity: String,
    /// `None` for storage other than the heap.
    pub pages: Option<u64>,
}

/// The tables, and the sequences.
pub(super) fn relations(
    transaction: &mut Transaction<'_>,
    context: &Context,
) -> Result<[Vec<Relation>; 2]> {
    let left_out = [(&context.left_out as _, Type::TEXT_ARRAY)];
    let (mut tables, mut sequences) = (Vec::new(), Vec::new());
    for row in transaction.query_typed(RELATIONS, &left_out)? {
        let relation = Relation::parse(&row)?;
        if row.try_get("hides_rows")? {
            let detail = format!("table {}: the audit's role needs BYPASSRLS", relation.name);
            return Err(Error::new(ErrorKind::RowsHidden, detail));
        } else if row.try_get("is_elsewhere")? {
            let detail = format!(
                "{} is unlogged, so a standby does not have its contents: \
                 name it in `leave_out`, or audit the primary",
                relation.name
            );
            return Err(Error::new(ErrorKind::Configuration, detail));
        } else if row.try_get("is_sequence")? {
            sequences.push(relation);
        } else {
            tables.push(relation);
        }
    }
    Ok([tables, sequences])
}

pub(super) fn definitions(
    transaction: &mut Transaction<'_>,
    sequences: &[Relation],
    context: &Context,
) -> Result<Definitions> {
    let left_out = [(&context.left_out as _, Type::TEXT_ARRAY)];
    let mut definitions = Definitions::default();
    let mut rows = transaction.query_typed(DEFINITIONS, &left_out)?;
    rows.extend(transaction.query_typed(OBJECTS, &left_out)?);
    rows.extend(connections::read(transaction, context)?);
    rows.extend(large_objects::read(transaction, context)?);
    for row in rows {
        definitions.insert(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    }
    for sequence in sequences {
        // The views over sequences give NULL, and no error, for one that may not be read.
        let query = format!("SELECT (last_value, is_called)::text FROM {}", sequence.sql_name);
        let state = transaction.query_typed_one(&query, &[])?;
        definitions.insert("sequence", &sequence.name, state.try_get(0)?);
    }
    Ok(definitions)
}

impl Relation {
    fn parse(row: &Row) -> Result<Self> {
        let shape = Shape { columns: row.try_get("columns")?, key: row.try_get("key")? };
        Ok(Self {
            oid: row.try_get("oid")?,
            name: row.try_get("name")?,
            sql_name: row.try_get("sql_name")?,
            record: record::expression(&shape.columns, &row.try_get::<_, Vec<&str>>("outputs")?),
            shape,
            identity: row.try_get("identity")?,
            pages: row.try_get::<_, Option<i64>>("pages")?.map(|pages| pages as u64),
        })
    }
}
