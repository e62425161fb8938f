//! MySQL and MariaDB. Nothing there tells for certain that a table is as it was, so both passes
//! copy every row.

mod connect;
mod grants;
mod schema;
mod value;

use std::any::Any;
use std::ops::Range;

use mysql::Conn;
use mysql::prelude::Queryable;

pub(crate) use self::connect::connect;
use self::schema::Relation;
use super::catalog::{Catalog, Table};
use super::error::{Error, Result};
use super::recording::unlike;
use super::rows::Detail;
use super::spool::{Spool, Spooled};
use super::{Context, Recording, align};
use crate::config::ServerUrl;
use crate::model::audit::Diff;

const ROWS_PER_REPORT: u64 = 4096;

pub(super) struct Mysql {
    url: ServerUrl,
    before: Pass,
}

/// One reading of the database, in one transaction.
struct Pass {
    /// With each table's place in the spool.
    catalog: Catalog<Range<u64>>,
    spool: Spooled,
}

impl Mysql {
    pub fn record(url: ServerUrl, context: &Context) -> Result<Self> {
        let before = Pass::take(&url, context)?;
        before.catalog.check_left_out(context)?;
        Ok(Self { url, before })
    }
}

impl Recording for Mysql {
    fn compare(&self, context: &Context, detail: Detail) -> Result<Diff> {
        self.before.diff(&Pass::take(&self.url, context)?, context, detail)
    }

    fn diff_to(&self, later: &dyn Any, context: &Context, detail: Detail) -> Result<Diff> {
        let later: &Self = later.downcast_ref().ok_or_else(unlike)?;
        self.before.diff(&later.before, context, detail)
    }
}

/// A connection in a read-only transaction that sees one moment, and all of the database.
pub(crate) fn begin_whole(url: &ServerUrl) -> Result<Conn> {
    let mut connection = connect::begin(url)?;
    grants::check(&mut connection, url.database.as_deref())?;
    Ok(connection)
}

impl Pass {
    fn diff(&self, after: &Self, context: &Context, detail: Detail) -> Result<Diff> {
        self.catalog.diff(&after.catalog, context, detail, |old, new, differ| {
            align::feed(self.rows(old)?, after.rows(new)?, align::add_cells, differ)
        })
    }

    fn take(url: &ServerUrl, context: &Context) -> Result<Self> {
        let mut connection = begin_whole(url)?;
        let (definitions, relations) =
            schema::read(&mut connection, url.database.as_deref(), context)?;
        let mut catalog = Catalog { definitions, ..Catalog::default() };
        let mut spool = Spool::new(context.store.path())?;
        let mut rows_before = 0;
        for relation in relations {
            let start = spool.end();
            let report = |rows| context.report(rows_before + rows, None);
            let rows = copy(&mut connection, &relation, &mut spool, report)
                .map_err(Error::in_table(&relation.name))?;
            rows_before += rows;
            let table = Table { shape: relation.shape, rows, storage: start..spool.end() };
            catalog.tables.insert(relation.name, table);
        }
        Ok(Self { catalog, spool: spool.finish()? })
    }

    fn rows(
        &self,
        table: Option<&Table<Range<u64>>>,
    ) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let range = table.map(|table| table.storage.clone()).unwrap_or_default();
        Ok(self.spool.records(range)?.map(|record| Ok(record?)))
    }
}

fn copy(
    connection: &mut Conn,
    relation: &Relation,
    spool: &mut Spool,
    report: impl Fn(u64),
) -> Result<u64> {
    let mut count = 0;
    let mut record = Vec::new();
    // A prepared statement, because the text protocol rounds floats.
    for row in connection.exec_iter(&relation.select, ())? {
        record.clear();
        for (value, is_binary) in row?.unwrap().iter().zip(&relation.is_binary) {
            value::encode(value, *is_binary, &mut record);
        }
        spool.push(&record)?;
        if count % ROWS_PER_REPORT == 0 {
            report(count);
        }
        count += 1;
    }
    Ok(count)
}
