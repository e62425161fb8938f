//! PostgreSQL, from version 14.
//!
//! The first pass copies every table in chunks of pages. The second copies a chunk again only if
//! it has to: the server never changes a row in place, so a chunk with as many rows as before, none
//! of them written since, has the same rows.

mod connect;
mod record;
mod schema;

use std::ops::Range;
use std::{panic, thread};

use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{IsolationLevel, Transaction};

use self::schema::Relation;
use super::catalog::{Catalog, Table};
use super::error::{Error, ErrorKind, Result};
use super::rows::{Detail, RowDiffer};
use super::spool::{Spool, Spooled};
use super::{Job, Recording, align};
use crate::effect::audit::Diff;
use crate::policy::ServerUrl;

const CHUNK_PAGES: u64 = 128;
/// The server joins a chunk's shorter rows into one value, which saves a message for each. Longer
/// ones come singly, which bounds that value.
const LONGEST_JOINED_ROW: u32 = 512;

pub(super) struct Postgres {
    url: ServerUrl,
    before: Pass,
}

/// One reading of the database, in one transaction.
struct Pass {
    catalog: Catalog<Storage>,
    spool: Spooled,
    /// Every transaction below this had ended when the pass began.
    horizon: i64,
}

struct Storage {
    /// While this stays the same, so do the rows' places and their meaning.
    identity: String,
    chunks: Vec<Chunk>,
}

struct Chunk {
    rows: u64,
    /// Where the spool has it. `None` if it is as in the earlier pass.
    spooled: Option<Range<u64>>,
}

impl Postgres {
    pub fn record(url: ServerUrl, job: &Job) -> Result<Self> {
        let before = Pass::take(&url, job, None)?;
        before.catalog.check_left_out(job)?;
        Ok(Self { url, before })
    }
}

impl Recording for Postgres {
    fn compare(&self, job: &Job, detail: Detail) -> Result<Diff> {
        let before = &self.before;
        let after = Pass::take(&self.url, job, Some(before))?;
        before.catalog.diff(&after.catalog, job, detail, |old, new, differ| {
            let [old, new] = [old, new].map(|table| table.map_or(&[][..], |t| &t.storage.chunks));
            for index in 0..old.len().max(new.len()) {
                if new.get(index).is_none_or(|chunk| chunk.spooled.is_some()) {
                    feed(before.records(old.get(index))?, after.records(new.get(index))?, differ)?;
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
    align::feed(record::split(&old_joined?), record::split(&new_joined?), record::cells, differ)?;
    align::feed(old, new, record::cells, differ)
}

impl Pass {
    fn take(url: &ServerUrl, job: &Job, earlier: Option<&Self>) -> Result<Self> {
        // The client runs its own tokio runtime, which cannot be done on an async test's thread.
        thread::scope(|scope| scope.spawn(|| Self::read(url, job, earlier)).join())
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }

    fn read(url: &ServerUrl, job: &Job, earlier: Option<&Self>) -> Result<Self> {
        let mut client = connect::connect(url)?;
        let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
        let mut transaction = builder.read_only(true).start()?;
        transaction.batch_execute(include_str!("settings.sql"))?;
        let query = "SELECT txid_snapshot_xmin(txid_current_snapshot()), \
                     current_setting('server_version_num')::int";
        let server = transaction.query_typed_one(query, &[])?;
        if server.try_get::<_, i32>(1)? < 140_000 {
            return Err(Error::new(ErrorKind::Configuration, "it takes PostgreSQL 14 or later"));
        }
        let (definitions, relations) = schema::read(&mut transaction, job)?;

        let mut catalog = Catalog { definitions, ..Catalog::default() };
        let total_pages = relations.iter().filter_map(|relation| relation.pages).sum();
        let spool = Spool::new(job.store.path())?;
        let mut reader = Reader { transaction, spool, job, pages_read: 0, total_pages };
        for relation in relations {
            let known = earlier.and_then(|pass| {
                let storage = &pass.catalog.tables.get(&relation.name)?.storage;
                (storage.identity == relation.identity)
                    .then_some((&storage.chunks[..], pass.horizon))
            });
            let chunks =
                reader.chunks(&relation, known).map_err(Error::in_table(&relation.name))?;
            let rows = chunks.iter().map(|chunk| chunk.rows).sum();
            let storage = Storage { identity: relation.identity, chunks };
            catalog.tables.insert(relation.name, Table { shape: relation.shape, rows, storage });
        }
        Ok(Self { catalog, spool: reader.spool.finish()?, horizon: server.try_get(0)? })
    }

    fn records(&self, chunk: Option<&Chunk>) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let range = chunk.and_then(|chunk| chunk.spooled.clone()).unwrap_or_default();
        Ok(self.spool.records(range)?.map(|record| Ok(record?)))
    }
}

struct Reader<'a> {
    transaction: Transaction<'a>,
    spool: Spool,
    job: &'a Job,
    pages_read: u64,
    total_pages: u64,
}

impl Reader<'_> {
    /// `known` is what an earlier pass found in the same file, and its horizon.
    fn chunks(
        &mut self,
        relation: &Relation,
        known: Option<(&[Chunk], i64)>,
    ) -> Result<Vec<Chunk>> {
        let table = format!("ONLY {}", relation.sql_name);
        let Some(pages) = relation.pages else {
            let start = self.spool.end();
            self.spool.push(&[])?;
            let rows = self.copy_singly(&format!("SELECT {} FROM {table}", relation.record))?;
            return Ok(vec![Chunk { rows, spooled: Some(start..self.spool.end()) }]);
        };
        let mut chunks = Vec::new();
        // Even an empty table is queried, so that one that may not be read is always a failure.
        for first in (0..pages.max(1)).step_by(CHUNK_PAGES as usize) {
            let end = first + CHUNK_PAGES;
            let part = format!("{table} WHERE ctid >= '({first},0)' AND ctid < '({end},0)'");
            let earlier =
                known.and_then(|(known, horizon)| Some((known.get(chunks.len())?.rows, horizon)));
            chunks.push(match earlier {
                Some((rows, horizon)) if self.is_untouched(&part, rows, horizon)? => {
                    Chunk { rows, spooled: None }
                }
                _ => self.copy(&relation.record, &part)?,
            });
            self.pages_read += end.min(pages) - first;
            self.job.report(self.pages_read, Some(self.total_pages));
        }
        Ok(chunks)
    }

    fn is_untouched(&mut self, part: &str, rows: u64, horizon: i64) -> Result<bool> {
        // Rows carry the low 32 bits. A very old one may so look new, which only costs a copy.
        let horizon = horizon as u32;
        let query = format!(
            "SELECT count(*) = {rows} AND coalesce(min(age(xmin)) > age('{horizon}'::xid), true) FROM {part}"
        );
        Ok(self.transaction.query_typed_one(&query, &[])?.try_get(0)?)
    }

    fn copy(&mut self, record: &str, part: &str) -> Result<Chunk> {
        // The offset keeps the planner from computing each record twice.
        let records = format!("(SELECT {record} AS r FROM {part} OFFSET 0) records");
        let is_short = format!("length(r) <= {LONGEST_JOINED_ROW}");
        let query = format!(
            "SELECT string_agg(r, '') FILTER (WHERE {is_short}), count(*), \
             count(*) FILTER (WHERE NOT {is_short}) FROM {records}"
        );
        let row = self.transaction.query_typed_one(&query, &[])?;
        let start = self.spool.end();
        self.spool.push(row.try_get::<_, Option<&[u8]>>(0)?.unwrap_or_default())?;
        if row.try_get::<_, i64>(2)? > 0 {
            self.copy_singly(&format!("SELECT r FROM {records} WHERE NOT {is_short}"))?;
        }
        Ok(Chunk { rows: row.try_get::<_, i64>(1)? as u64, spooled: Some(start..self.spool.end()) })
    }

    fn copy_singly(&mut self, query: &str) -> Result<u64> {
        let mut rows = self.transaction.query_typed_raw(query, [] as [(i32, Type); 0])?;
        let mut count = 0;
        while let Some(row) = rows.next()? {
            self.spool.push(row.try_get(0)?)?;
            count += 1;
        }
        Ok(count)
    }
}
