//! Copies tables in chunks of pages, over several connections that see the same moment.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use postgres::Transaction;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use serde::{Deserialize, Serialize};

use super::connect;
use super::schema::Relation;
use crate::audit::Context;
use crate::audit::error::{Error, Result};
use crate::audit::spool::{Spool, Spooled};
use crate::config::ServerUrl;

const CHUNK_PAGES: u64 = 128;
/// The server joins a chunk's shorter rows into one value, which saves a message for each. Longer
/// ones come singly, which bounds that value.
const LONGEST_JOINED_ROW: u32 = 512;
const MOST_CONNECTIONS: usize = 3;
/// Another connection is opened for each this many pages to copy.
const PAGES_PER_CONNECTION: u64 = 4096;
/// What any query costs, in the same unit.
const PAGES_PER_QUERY: u64 = 8;
/// How much cheaper it is to check a page than to copy it.
const CHECKS_PER_COPY: u64 = 8;

/// One chunk to read.
pub(super) struct Task<'a> {
    pub relation: &'a Relation,
    pages: Range<u64>,
    earlier: Option<Earlier>,
}

/// What an earlier pass knew of the same pages.
#[derive(Clone, Copy)]
pub(super) struct Earlier {
    pub rows: u64,
    /// Every transaction below this had ended when that pass began.
    pub horizon: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub rows: u64,
    /// Which spool has it, and where: first its joined rows, then each long one. `None` if it is as
    /// in the earlier pass.
    pub spooled: Option<(usize, Range<u64>)>,
}

impl<'a> Task<'a> {
    /// Even an empty table gets a task, so that the audit fails if it may not read that table.
    pub fn all_of(
        relation: &'a Relation,
        earlier: impl Fn(usize) -> Option<Earlier>,
    ) -> impl Iterator<Item = Self> {
        let end = relation.pages.unwrap_or(0).max(1);
        (0..end).step_by(CHUNK_PAGES as usize).enumerate().map(move |(index, first)| Self {
            relation,
            pages: first..end.min(first + CHUNK_PAGES),
            earlier: earlier(index),
        })
    }

    fn cost(&self) -> u64 {
        let discount = if self.earlier.is_some() { CHECKS_PER_COPY } else { 1 };
        PAGES_PER_QUERY + (self.pages.end - self.pages.start) / discount
    }
}

/// A chunk for each task, in order, and the spools that they name. Other connections begin with
/// them while this one does `first`.
pub(super) fn read(
    transaction: &mut Transaction<'_>,
    url: &ServerUrl,
    tasks: &[Task<'_>],
    context: &Context,
    first: impl FnOnce(&mut Transaction<'_>) -> Result<()>,
) -> Result<(Vec<Chunk>, Vec<Spooled>)> {
    let worth = 1 + tasks.iter().map(Task::cost).sum::<u64>() / PAGES_PER_CONNECTION;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let connections = cores.min(MOST_CONNECTIONS).min(worth as usize);
    let moment: String = match connections {
        1 => String::new(),
        _ => transaction.query_typed_one("SELECT pg_export_snapshot()", &[])?.try_get(0)?,
    };

    let queue = &Queue { tasks, taken: AtomicUsize::new(0), context };
    let help = |number| {
        // The role may have a connection limit. The first connection then does this one's share.
        let mut client = connect::connect(url).ok();
        let mut transaction =
            client.as_mut().and_then(|client| connect::begin(client, Some(&moment)).ok());
        queue.work(transaction.as_mut(), number)
    };
    let shares: Vec<Result<Share>> = thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..connections).map(|number| scope.spawn(move || help(number))).collect();
        let own = first(transaction).inspect_err(|_| queue.give_up());
        let own = own.and_then(|()| queue.work(Some(transaction), 0));
        let helped = helpers
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        [own].into_iter().chain(helped).collect()
    });
    let (numbered, spools): (Vec<_>, Vec<_>) = shares.into_iter().collect::<Result<_>>()?;
    let mut numbered: Vec<(usize, Chunk)> = numbered.into_iter().flatten().collect();
    numbered.sort_unstable_by_key(|(index, _)| *index);
    Ok((numbered.into_iter().map(|(_, chunk)| chunk).collect(), spools))
}

struct Queue<'a> {
    tasks: &'a [Task<'a>],
    taken: AtomicUsize,
    context: &'a Context,
}

/// What one connection read: chunks with their tasks' indexes, and its spool.
type Share = (Vec<(usize, Chunk)>, Spooled);

impl Queue<'_> {
    fn give_up(&self) {
        self.taken.store(self.tasks.len(), Ordering::Relaxed);
    }

    fn work(&self, transaction: Option<&mut Transaction<'_>>, number: usize) -> Result<Share> {
        let (mut chunks, mut spool) = (Vec::new(), Spool::new(self.context.store.path())?);
        let Some(transaction) = transaction else { return Ok((chunks, spool.finish()?)) };
        loop {
            let index = self.taken.fetch_add(1, Ordering::Relaxed);
            let Some(task) = self.tasks.get(index) else { return Ok((chunks, spool.finish()?)) };
            self.context.report(index as u64, Some(self.tasks.len() as u64));
            let chunk = task.run(transaction, &mut spool, number).map_err(|error| {
                self.give_up();
                Error::in_table(&task.relation.name)(error)
            });
            chunks.push((index, chunk?));
        }
    }
}

impl Task<'_> {
    fn run(
        &self,
        transaction: &mut Transaction<'_>,
        spool: &mut Spool,
        number: usize,
    ) -> Result<Chunk> {
        let Relation { sql_name, record, pages, .. } = self.relation;
        let start = spool.end();
        let rows = if pages.is_none() {
            spool.push(&[])?;
            copy_singly(transaction, &format!("SELECT {record} FROM ONLY {sql_name}"), spool)?
        } else {
            let Range { start: first, end } = self.pages;
            let part =
                format!("ONLY {sql_name} WHERE ctid >= '({first},0)' AND ctid < '({end},0)'");
            match self.earlier {
                Some(earlier) if is_untouched(transaction, &part, earlier)? => {
                    return Ok(Chunk { rows: earlier.rows, spooled: None });
                }
                _ => copy(transaction, record, &part, spool)?,
            }
        };
        Ok(Chunk { rows, spooled: Some((number, start..spool.end())) })
    }
}

/// The server never changes a row in place. So pages with as many rows as before, none of them
/// written since, hold the same rows.
fn is_untouched(transaction: &mut Transaction<'_>, part: &str, earlier: Earlier) -> Result<bool> {
    // A row holds only the low 32 bits of its transaction. So a very old row may look new, which
    // only costs a copy.
    let (rows, horizon) = (earlier.rows, earlier.horizon as u32);
    let query = format!(
        "SELECT count(*) = {rows} AND coalesce(min(age(xmin)) > age('{horizon}'::xid), true) \
         FROM {part}"
    );
    Ok(transaction.query_typed_one(&query, &[])?.try_get(0)?)
}

fn copy(
    transaction: &mut Transaction<'_>,
    record: &str,
    part: &str,
    spool: &mut Spool,
) -> Result<u64> {
    // The offset keeps the planner from computing each record twice.
    let records = format!("(SELECT {record} AS r FROM {part} OFFSET 0) records");
    let is_short = format!("length(r) <= {LONGEST_JOINED_ROW}");
    let query = format!(
        "SELECT string_agg(r, '') FILTER (WHERE {is_short}), count(*), \
         count(*) FILTER (WHERE NOT {is_short}) FROM {records}"
    );
    let row = transaction.query_typed_one(&query, &[])?;
    spool.push(row.try_get::<_, Option<&[u8]>>(0)?.unwrap_or_default())?;
    if row.try_get::<_, i64>(2)? > 0 {
        copy_singly(transaction, &format!("SELECT r FROM {records} WHERE NOT {is_short}"), spool)?;
    }
    Ok(row.try_get::<_, i64>(1)? as u64)
}

fn copy_singly(transaction: &mut Transaction<'_>, query: &str, spool: &mut Spool) -> Result<u64> {
    let mut rows = transaction.query_typed_raw(query, [] as [(i32, Type); 0])?;
    let mut count = 0;
    while let Some(row) = rows.next()? {
        spool.push(row.try_get(0)?)?;
        count += 1;
    }
    Ok(count)
}
