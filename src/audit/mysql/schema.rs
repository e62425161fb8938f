//! Finds everything in a database, or in all of them.

use std::collections::HashMap;

use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, Row};

use crate::audit::Context;
use crate::audit::catalog::{Definitions, quote};
use crate::audit::error::{Error, Result};
use crate::audit::rows::Shape;

/// The server's own, which a URL without a database does not cover.
pub(super) const SYSTEM_SCHEMAS: [&str; 4] =
    ["information_schema", "mysql", "performance_schema", "sys"];
/// What a throwaway's database is called in its definitions.
const COPY: &str = "database";
const SCHEMAS: &str = "SELECT schema_name, concat_ws(' ', default_character_set_name, default_collation_name) \
    FROM information_schema.schemata WHERE schema_name = ? OR ? IS NULL";
const TABLES: &str = "SELECT table_name, table_type FROM information_schema.tables \
    WHERE table_schema = ? AND table_type <> 'TEMPORARY'";
/// A virtual column follows from the others, or from the clock.
const COLUMNS: &str = "SELECT table_name, column_name, \
    data_type RLIKE 'binary|blob|^bit$|geom|point|polygon|linestring' \
    FROM information_schema.columns WHERE table_schema = ? AND extra NOT LIKE '%VIRTUAL%' \
    ORDER BY ordinal_position";
const KEYS: &str = "SELECT table_name, column_name FROM information_schema.statistics \
    WHERE table_schema = ? AND index_name = 'PRIMARY' ORDER BY seq_in_index";
/// Each gives kinds, names and definitions.
const OBJECTS: [&str; 4] = [
    "SELECT 'view', table_name, concat_ws(' ', view_definition, check_option, definer, security_type) \
     FROM information_schema.views WHERE table_schema = ?",
    "SELECT 'trigger', trigger_name, concat_ws(' ', action_timing, event_manipulation, event_object_table, \
     action_order, action_statement, definer) FROM information_schema.triggers WHERE trigger_schema = ?",
    "SELECT lower(routine_type), routine_name, concat_ws(' ', routine_definition, definer, security_type, \
     last_altered) FROM information_schema.routines WHERE routine_schema = ?",
    "SELECT 'event', event_name, concat_ws(' ', event_definition, execute_at, interval_value, interval_field, \
     status, definer) FROM information_schema.events WHERE event_schema = ?",
];

#[derive(Default)]
pub(super) struct Relation {
    pub name: String,
    pub select: String,
    pub shape: Shape,
    /// For each column, whether it holds bytes and not text.
    pub is_binary: Vec<bool>,
}

pub(super) fn read(
    connection: &mut Conn,
    database: Option<&str>,
    context: &Context,
) -> Result<(Definitions, Vec<Relation>)> {
    let (mut definitions, mut relations) = (Definitions::default(), Vec::new());
    for (name, defaults) in rows::<(String, String)>(connection, SCHEMAS, (database, database))? {
        if database.is_none() && SYSTEM_SCHEMAS.contains(&name.as_str()) {
            continue;
        }
        definitions.insert("schema", if context.is_copy { COPY } else { &name }, &defaults);
        let prefix = if database.is_some() { String::new() } else { format!("{name}.") };
        let mut schema = Schema {
            connection,
            name: &name,
            is_copy: context.is_copy,
            prefix,
            definitions: &mut definitions,
        };
        schema.read_objects()?;
        relations.extend(schema.read_tables(context)?);
    }
    Ok((definitions, relations))
}

struct Schema<'a> {
    connection: &'a mut Conn,
    name: &'a str,
    is_copy: bool,
    /// What the report puts before the names in it.
    prefix: String,
    definitions: &'a mut Definitions,
}

impl Schema<'_> {
    /// A copy's name, which is also its definer's, is no difference from another copy.
    fn define(&mut self, kind: &str, name: &str, text: String) {
        let text = if self.is_copy { text.replace(self.name, COPY) } else { text };
        self.definitions.insert(kind, name, &text);
    }

    fn read_objects(&mut self) -> Result<()> {
        for query in OBJECTS {
            for (kind, name, text) in
                rows::<(String, String, Vec<u8>)>(self.connection, query, (self.name,))?
            {
                self.define(&kind, &format!("{}{name}", self.prefix), lossless(&text));
            }
        }
        Ok(())
    }

    fn read_tables(&mut self, context: &Context) -> Result<Vec<Relation>> {
        let mut layouts = HashMap::<String, Relation>::new();
        for (table, column, is_binary) in rows(self.connection, COLUMNS, (self.name,))? {
            let relation = layouts.entry(table).or_default();
            relation.shape.columns.push(column);
            relation.is_binary.push(is_binary);
        }
        for (table, column) in rows(self.connection, KEYS, (self.name,))? {
            let shape = &mut layouts.entry(table).or_default().shape;
            // A versioned table's key has a hidden part, which is the same in all current rows.
            shape.key.extend(Some(column).filter(|column| shape.columns.contains(column)));
        }
        let mut relations = Vec::new();
        for (table, kind) in rows::<(String, String)>(self.connection, TABLES, (self.name,))? {
            let name = format!("{}{table}", self.prefix);
            let sql_name = format!("{}.{}", quote(self.name, '`'), quote(&table, '`'));
            let is_compared = !context.left_out.contains(&name);
            match kind.as_str() {
                "VIEW" => {}
                "SEQUENCE" => self.read_sequence(&name, &sql_name, is_compared)?,
                _ => {
                    self.read_definition(&name, &sql_name, is_compared)
                        .map_err(Error::in_table(&name))?;
                    let layout = layouts.remove(&table).unwrap_or_default();
                    let list: Vec<_> =
                        layout.shape.columns.iter().map(|column| quote(column, '`')).collect();
                    let select = format!("SELECT {} FROM {sql_name}", list.join(", "));
                    relations.extend(is_compared.then_some(Relation { name, select, ..layout }));
                }
            }
        }
        Ok(relations)
    }

    /// A table's definition has its indexes and constraints, and its counter, which is set apart.
    fn read_definition(&mut self, name: &str, sql_name: &str, is_compared: bool) -> Result<()> {
        const COUNTER: &str = " AUTO_INCREMENT=";
        let row: Option<Row> =
            self.connection.query_first(format!("SHOW CREATE TABLE {sql_name}"))?;
        let mut text = lossless(&row.and_then(|row| row.get::<Vec<u8>, _>(1)).unwrap_or_default());
        let mut counter = text.contains(" AUTO_INCREMENT").then(|| "1".to_owned());
        // It follows the engine's name directly, and is left out while it is 1.
        let engine = text.find("\n)").and_then(|end| Some(end + text[end..].find("ENGINE=")?));
        let engine = engine.unwrap_or(text.len());
        let start = engine + text[engine..].find(' ').unwrap_or(0);
        if let Some(rest) = text[start..].strip_prefix(COUNTER) {
            let digits = rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len());
            counter = Some(rest[..digits].to_owned());
            text.replace_range(start..start + COUNTER.len() + digits, "");
        }
        self.define("table", name, text);
        if let Some(counter) = counter.filter(|_| is_compared) {
            self.definitions.insert("sequence", name, &counter);
        }
        Ok(())
    }

    fn read_sequence(&mut self, name: &str, sql_name: &str, is_compared: bool) -> Result<()> {
        let row: Option<Row> = self.connection.query_first(format!("SELECT * FROM {sql_name}"))?;
        let values = row.filter(|_| is_compared).map(Row::unwrap).unwrap_or_default();
        let values: Vec<_> = values.iter().map(|value| value.as_sql(true)).collect();
        self.definitions.insert("sequence", name, &values.join(", "));
        Ok(())
    }
}

/// Like `exec`, but an answer of another form is an error and no panic.
fn rows<T: FromRow>(
    connection: &mut Conn,
    query: &str,
    params: impl Into<mysql::Params>,
) -> Result<Vec<T>> {
    let rows = connection.exec_opt(query, params)?.into_iter();
    rows.map(|row| Ok(row.map_err(mysql::Error::from)?)).collect()
}

/// A definition may hold a binary default.
fn lossless(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}
