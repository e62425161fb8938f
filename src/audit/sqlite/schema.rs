//! Finds everything in a copy of a database.

use rusqlite::Connection;

use super::btree::{self, Leaf};
use super::pages::{PageFile, PageSet};
use crate::audit::Context;
use crate::audit::catalog::{Catalog, Definitions, Table, quote};
use crate::audit::error::{Error, Result};
use crate::audit::rows::Shape;
use crate::audit::sqlite_file::bytes::uses_wal;

/// The settings that are stored in the file.
const SETTINGS: [&str; 6] = [
    "application_id",
    "auto_vacuum",
    "default_cache_size",
    "encoding",
    "page_size",
    "user_version",
];

/// Where a table's rows are, and how to ask for them.
pub(super) struct Storage {
    pub definition: String,
    pub select: String,
    /// Whether `select` takes the first and the last rowid to read.
    pub by_rowid: bool,
    pub leaves: Vec<Leaf>,
}

/// Also gives the pages of all tables and indexes, each of which it has checked.
pub(super) fn read(
    connection: &Connection,
    file: &PageFile,
    context: &Context,
) -> Result<(Catalog<Storage>, PageSet)> {
    let mut catalog = Catalog::default();
    let mut seen = PageSet::default();
    let mut objects = connection.prepare("SELECT type, name, rootpage, sql FROM sqlite_schema")?;
    let objects = objects
        .query_map([], |row| <(String, String, Option<u32>, Option<String>)>::try_from(row))?;
    let mut columns = connection.prepare("SELECT name, pk, hidden FROM pragma_table_xinfo(?1)")?;
    let mut pages_read = 0;
    if file.count() > 0 {
        btree::leaves(file, 1, &mut seen)?;
    }
    for object in objects {
        let (kind, name, root, definition) = object?;
        // An index without a definition follows from its table's.
        if let Some(definition) = &definition {
            catalog.definitions.insert(&kind, &name, definition);
        }
        // A virtual table has no pages. What it stores is in ordinary tables.
        let Some(root @ 1..) = root else { continue };
        let leaves = btree::leaves(file, root, &mut seen)
            .map_err(|error| error.within(format!("{kind} {name}")))?;
        pages_read += leaves.len() as u64;
        context.report(pages_read, Some(file.count().into()));
        if name == "sqlite_sequence" {
            read_sequences(connection, context, &mut catalog.definitions)?;
        } else if kind == "table" && !context.left_out.contains(&name) {
            let found = columns
                .query_map([&name], |row| row.try_into())?
                .collect::<rusqlite::Result<Vec<_>>>();
            let found = found.map_err(Error::in_table(&name))?;
            let has_rowid = btree::is_keyed_by_rowid(file, root)?;
            let table = table(&name, definition.unwrap_or_default(), &found, has_rowid, leaves);
            catalog.tables.insert(name, table);
        }
    }
    for setting in SETTINGS {
        // A build of SQLite may leave an obsolete pragma out.
        connection.pragma_query(None, setting, |row| {
            let value = row.get(0).or_else(|_| row.get(0).map(|number: i64| number.to_string()))?;
            catalog.definitions.insert("setting", setting, &value);
            Ok(())
        })?;
    }
    let journal_mode = if uses_wal(file.file())? { "wal" } else { "rollback" };
    catalog.definitions.insert("setting", "journal_mode", journal_mode);
    Ok((catalog, seen))
}

/// A column's name, its place in the primary key or 0, and how it is generated.
type Column = (String, u32, u8);
/// Computed on reading, perhaps by a function that only the application has.
const GENERATED_VIRTUAL: u8 = 2;

fn table(
    name: &str,
    definition: String,
    all: &[Column],
    has_rowid: bool,
    leaves: Vec<Leaf>,
) -> Table<Storage> {
    let stored = all.iter().filter(|(.., hidden)| *hidden != GENERATED_VIRTUAL);
    let columns: Vec<String> = stored.map(|(name, ..)| name.clone()).collect();
    let mut key: Vec<&Column> = all.iter().filter(|(_, place, _)| *place > 0).collect();
    key.sort_by_key(|(_, place, _)| *place);
    let key = key.into_iter().map(|(name, ..)| name.clone()).collect();

    let list: Vec<String> = columns.iter().map(|column| quote(column, '"')).collect();
    // A column can take any of the rowid's names.
    let rowid = ["rowid", "_rowid_", "oid"]
        .into_iter()
        .find(|alias| has_rowid && !all.iter().any(|(name, ..)| name.eq_ignore_ascii_case(alias)));
    let range = rowid.map_or(String::new(), |rowid| format!("WHERE {rowid} BETWEEN ?1 AND ?2"));
    let select =
        format!("SELECT {} FROM main.{} NOT INDEXED {range}", list.join(", "), quote(name, '"'));
    Table {
        shape: Shape { columns, key },
        rows: leaves.iter().map(|leaf| u64::from(leaf.rows)).sum(),
        storage: Storage { definition, select, by_rowid: rowid.is_some(), leaves },
    }
}

fn read_sequences(
    connection: &Connection,
    context: &Context,
    definitions: &mut Definitions,
) -> Result<()> {
    let query =
        "SELECT coalesce(CAST(name AS TEXT), ''), quote(seq) FROM sqlite_sequence ORDER BY 1, 2";
    for sequence in
        connection.prepare(query)?.query_map([], |row| <(String, String)>::try_from(row))?
    {
        let (table, last) = sequence?;
        if !context.left_out.contains(&table) {
            definitions.insert("sequence", &table, &last);
        }
    }
    Ok(())
}
