//! Redis and Valkey. A key is a row, and its text before the first colon is its table. Both passes
//! read every key, since nothing tells that one is as it was.

mod content;
mod distinct;
mod keys;

use std::any::Any;
use std::collections::{BTreeSet, HashSet};

use self::distinct::Distinct;
use super::catalog::Definitions;
use super::cell::Cell;
use super::error::{Error, ErrorKind, Result};
use super::recording::unlike;
use super::rows::{Detail, RowDiffer, Shape};
use super::spool::{Spool, Spooled};
use super::{Context, Recording, align};
use crate::config::ServerUrl;
use crate::model::audit::{Diff, Extent};
use crate::resp::{self, Client, Commands, named_database, table_of};

const COLUMNS: [&str; 4] = ["name", "type", "value", "expires"];

pub(super) struct Redis {
    url: ServerUrl,
    /// Times count from here, in milliseconds since 1970.
    epoch: i64,
    before: Pass,
}

/// One reading of the server. Redis has no consistent view, so it is of no one moment.
struct Pass {
    libraries: Definitions,
    databases: Vec<Database>,
    keys: u64,
    /// By the server's clock, in milliseconds.
    ended: i64,
}

struct Database {
    /// `None` for the default one.
    number: Option<u32>,
    rows: Spooled,
    end: u64,
    /// The keys that have more than one row. The first counts.
    repeated: HashSet<Vec<u8>>,
}

impl Redis {
    pub fn record(url: ServerUrl, epoch: i64, context: &Context) -> Result<Self> {
        Ok(Self { before: Pass::take(&url, epoch, context)?, url, epoch })
    }
}

impl Recording for Redis {
    fn compare(&self, context: &Context, detail: Detail) -> Result<Diff> {
        self.before.diff(&Pass::take(&self.url, self.epoch, context)?, context, detail)
    }

    fn diff_to(&self, later: &dyn Any, context: &Context, detail: Detail) -> Result<Diff> {
        let later: &Self = later.downcast_ref().ok_or_else(unlike)?;
        self.before.diff(&later.before, context, detail)
    }
}

impl Pass {
    fn take(url: &ServerUrl, epoch: i64, context: &Context) -> Result<Self> {
        let mut client = Client::connect(url)?;
        let numbers = client.databases(url)?;
        // Since 7.2 a client can read without making keys look recently used.
        client.send(&["CLIENT", "NO-TOUCH", "ON"]);
        client.skip()?;
        let libraries = libraries(&mut client)?;
        let mut pass = Self { libraries, databases: Vec::new(), keys: 0, ended: 0 };
        for number in numbers {
            client.call(&["SELECT", &number.to_string()])?;
            let other = Some(number).filter(|&number| number != named_database(url).unwrap_or(0));
            pass.add_database(&mut client, other, epoch, context)?;
        }
        Ok(Self { ended: client.info()?.time()? - epoch, ..pass })
    }

    fn add_database(
        &mut self,
        client: &mut Client,
        number: Option<u32>,
        epoch: i64,
        context: &Context,
    ) -> Result<()> {
        let folder = context.store.path();
        let (mut spool, mut names) = (Spool::new(folder)?, Distinct::new(folder));
        let (mut row, mut read) = (Vec::new(), self.keys);
        let left_out = &context.left_out;
        let wanted =
            |name: &[u8]| left_out.is_empty() || !left_out.contains(&table_of(number, name));
        keys::read(client, folder, wanted, |batch| {
            read += batch.len() as u64;
            context.report(read, None);
            for (key, content) in batch {
                let expires = key.expires.map_or(Cell::Null, |time| Cell::Integer(time - epoch));
                let value = content.into_text();
                let cells = [&key.name, &key.kind, &value].map(|it| Cell::Text(it));
                row.clear();
                cells.into_iter().chain([expires]).for_each(|cell| cell.encode(&mut row));
                spool.push(&row)?;
                names.add(key.name)?;
            }
            Ok(())
        })?;
        let mut repeated = HashSet::new();
        names.for_each(|name, is_repeated| {
            self.keys += 1;
            repeated.extend(is_repeated.then(|| name.to_vec()));
        })?;
        self.databases.push(Database { number, end: spool.end(), rows: spool.finish()?, repeated });
        Ok(())
    }

    fn diff(&self, after: &Self, context: &Context, detail: Detail) -> Result<Diff> {
        let columns = COLUMNS.map(String::from).to_vec();
        let shape = Shape { key: columns[..1].to_vec(), columns };
        let both = self.databases.iter().chain(&after.databases);
        let mut tables = Vec::new();
        for number in both.map(|database| database.number).collect::<BTreeSet<_>>() {
            let mut differ = RowDiffer::new(Some(&shape), Some(&shape), context.store.path());
            let [old, new] =
                [self, after].map(|pass| pass.rows(number, self.ended.max(after.ended)));
            align::feed(old?, new?, align::add_cells, &mut differ)?;
            let table = |row: &[u8]| match Cell::decode_all(row)[..] {
                [Cell::Text(name), ..] => table_of(number, name),
                _ => String::new(),
            };
            tables.extend(differ.finish_by(table, detail)?);
        }
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        let schema = after.libraries.changes_since(&self.libraries, detail);
        Ok(Diff { read: Extent::Keys { keys: after.keys }, tables, schema })
    }

    /// Leaves out the keys whose time was up by `now`: whether one is still there says nothing.
    fn rows(&self, number: Option<u32>, now: i64) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let database = self.databases.iter().find(|database| database.number == number);
        let rows = database.map(|database| database.rows.records(0..database.end)).transpose()?;
        let mut seen = HashSet::new();
        let mut counts = move |row: &Vec<u8>| {
            let [Cell::Text(name), .., expires] = Cell::decode_all(row)[..] else { return true };
            let repeated = database.and_then(|database| database.repeated.get(name));
            repeated.is_none_or(|name| seen.insert(name))
                && !matches!(expires, Cell::Integer(time) if time <= now)
        };
        let rows = rows.into_iter().flatten().map(|row| Ok(row?));
        Ok(rows.filter(move |row| row.as_ref().map_or(true, &mut counts)))
    }
}

/// `query` cannot judge without the server's table of commands, so the login must be able to read it.
pub(super) fn try_login(url: &ServerUrl) -> Result<()> {
    Client::connect(url)?.call(&["COMMAND", "COUNT"])?;
    Ok(Commands::of(url).map(drop)?)
}

fn libraries(client: &mut Client) -> Result<Definitions> {
    let mut definitions = Definitions::default();
    for library in client.call(&["FUNCTION", "LIST", "WITHCODE"])?.into_list()? {
        let text = |name| library.field(name).map(String::from_utf8_lossy);
        definitions.insert("library", &text("library_name")?, &text("library_code")?);
    }
    Ok(definitions)
}

impl From<resp::Error> for Error {
    fn from(error: resp::Error) -> Self {
        use resp::Error::*;
        let kind = match &error {
            Io(_) | Closed => ErrorKind::Unreachable,
            LoginRefused(_) => ErrorKind::LoginRefused,
            TooOld(_) | NotStandalone => ErrorKind::Configuration,
            Malformed => ErrorKind::Other,
            Refused(message) => match message.split(' ').next() {
                Some("NOAUTH" | "DENIED") => ErrorKind::LoginRefused,
                Some("NOPERM") => ErrorKind::Denied,
                Some("BUSY" | "LOADING") => ErrorKind::Locked,
                _ if message.contains("DB index") => ErrorKind::Missing,
                _ => ErrorKind::Other,
            },
        };
        Self::new(kind, error)
    }
}
