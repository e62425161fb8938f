//! PostgreSQL, from version 14. The first pass copies every table in chunks. The second asks the
//! server which chunks were written to, and copies only those.

mod chunks;
mod connect;
mod connections;
mod copies;
mod large_objects;
mod record;
mod schema;

use std::any::Any;
use std::{panic, thread};

use postgres::Transaction;
use serde::{Deserialize, Serialize};

use self::chunks::{Chunk, Earlier, Task};
pub(crate) use self::connect::connect;
pub(crate) use self::copies::WrittenTable;
use self::schema::Relation;
use super::catalog::{Catalog, Definitions, Table};
use super::error::{Error, ErrorKind, Result};
use super::recording::unlike;
use super::rows::{Detail, RowDiffer};
use super::spool::Spooled;
use super::{Context, Recording, align};
use crate::config::ServerUrl;
use crate::model::audit::Diff;

pub(super) struct Postgres {
    url: ServerUrl,
    before: Pass,
}

/// One reading of the database, in one transaction.
#[derive(Serialize, Deserialize)]
struct Pass {
    catalog: Catalog<Storage>,
    #[serde(skip)]
    spools: Vec<Spooled>,
    /// Every transaction below this had ended when the pass began.
    horizon: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Storage {
    relation: Relation,
    chunks: Vec<Chunk>,
}

impl Postgres {
    pub fn record(url: ServerUrl, context: &Context) -> Result<Self> {
        let before = Pass::take(&url, context, None)?;
        before.catalog.check_left_out(context)?;
        Ok(Self { url, before })
    }
}

impl Recording for Postgres {
    fn compare(&self, context: &Context, detail: Detail) -> Result<Diff> {
        let after = Pass::take(&self.url, context, Some(&self.before))?;
        self.before.diff(&after, context, detail)
    }

    fn diff_to(&self, later: &dyn Any, context: &Context, detail: Detail) -> Result<Diff> {
        let later: &Self = later.downcast_ref().ok_or_else(unlike)?;
        self.before.diff(&later.before, context, detail)
    }
}

impl Pass {
    fn diff(&self, after: &Self, context: &Context, detail: Detail) -> Result<Diff> {
        self.diff_of(&self.catalog, after, context, detail)
    }

    /// `part` is its catalog, or some of that.
    fn diff_of(
        &self,
        part: &Catalog<Storage>,
        after: &Self,
        context: &Context,
        detail: Detail,
    ) -> Result<Diff> {
        part.diff(&after.catalog, context, detail, |old, new, differ| {
            let [old, new] = [old, new].map(|table| table.map_or(&[][..], |t| &t.storage.chunks));
            for index in 0..old.len().max(new.len()) {
                if new.get(index).is_none_or(|chunk| chunk.spooled.is_some()) {
                    feed(self.records(old.get(index))?, after.records(new.get(index))?, differ)?;
                }
            }
            Ok(())
        })
    }
}

/// A chunk's first record is its joined rows, and each further one a long row.
fn feed(
    mut old: impl Iterator<Item = Result<Vec<u8>>>,
    mut new: impl Iterator<Item = Result<Vec<u8>>>,
    differ: &mut RowDiffer<'_>,
) -> Result<()> {
    let joined = [old.next(), new.next()].map(|rows| rows.unwrap_or(Ok(Vec::new())));
    let [old_joined, new_joined] = joined;
    align::feed(record::split(&old_joined?), record::split(&new_joined?), record::add, differ)?;
    align::feed(old, new, record::add, differ)
}

impl Pass {
    fn take(url: &ServerUrl, context: &Context, earlier: Option<&Self>) -> Result<Self> {
        // The client runs its own tokio runtime, which cannot be done on an async test's thread.
        thread::scope(|scope| scope.spawn(|| Self::read(url, context, earlier)).join())
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }

    fn read(url: &ServerUrl, context: &Context, earlier: Option<&Self>) -> Result<Self> {
        let mut client = connect::connect(url)?;
        let mut transaction = connect::begin(&mut client, None)?;
        let query = "SELECT txid_snapshot_xmin(txid_current_snapshot()), \
                     current_setting('server_version_num')::int";
        let server = transaction.query_typed_one(query, &[])?;
        if server.try_get::<_, i32>(1)? < 140_000 {
            return Err(Error::new(ErrorKind::Configuration, "it takes PostgreSQL 14 or later"));
        }
        let [tables, sequences] = schema::relations(&mut transaction, context)?;
        let define = |it: &mut Transaction<'_>| schema::definitions(it, &sequences, context);
        let pass = Self::of_tables(&mut transaction, url, &tables, context, earlier, define)?;
        Ok(Self { horizon: server.try_get(0)?, ..pass })
    }

    fn of_tables(
        transaction: &mut Transaction<'_>,
        url: &ServerUrl,
        relations: &[Relation],
        context: &Context,
        earlier: Option<&Self>,
        define: impl FnOnce(&mut Transaction<'_>) -> Result<Definitions>,
    ) -> Result<Self> {
        let tasks = relations.iter().flat_map(|relation| {
            Task::all_of(relation, move |index| earlier?.knowledge_of(relation, index))
        });
        let tasks: Vec<Task<'_>> = tasks.collect();
        let mut catalog = Catalog::default();
        let (chunks, spools) = chunks::read(transaction, url, &tasks, context, |transaction| {
            define(transaction).map(|definitions| catalog.definitions = definitions)
        })?;
        for (Task { relation, .. }, chunk) in tasks.into_iter().zip(chunks) {
            let table = catalog.tables.entry(relation.name.clone()).or_insert_with(|| {
                let storage = Storage { relation: relation.clone(), chunks: Vec::new() };
                Table { shape: relation.shape.clone(), rows: 0, storage }
            });
            table.rows += chunk.rows;
            table.storage.chunks.push(chunk);
        }
        Ok(Self { catalog, spools, horizon: 0 })
    }

    fn knowledge_of(&self, relation: &Relation, chunk: usize) -> Option<Earlier> {
        let storage = &self.catalog.tables.get(&relation.name)?.storage;
        let rows = storage.chunks.get(chunk)?.rows;
        (storage.relation.identity == relation.identity)
            .then_some(Earlier { rows, horizon: self.horizon })
    }

    fn records(&self, chunk: Option<&Chunk>) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let (spool, range) = chunk.and_then(|chunk| chunk.spooled.clone()).unwrap_or_default();
        Ok(self.spools[spool].records(range)?.map(|record| Ok(record?)))
    }
}
