//! Everything in a database, as the statements that make it again.

use std::collections::BTreeMap;

use mysql::prelude::Queryable;
use mysql::{Conn, Row};

use super::{code_of, log};
use crate::databases::error::{Error, Result};
use crate::protocols::mysql::sql::{Dialect, Renamer, literal, quoted};

/// Each gives kinds, names, and the table that the object goes with.
const OBJECTS: [&str; 4] = [
    "SELECT CASE table_type WHEN 'VIEW' THEN 'VIEW' WHEN 'SEQUENCE' THEN 'SEQUENCE' ELSE 'TABLE' END, \
     table_name, if(table_type = 'VIEW', '', table_name) FROM information_schema.tables \
     WHERE table_schema = ? ORDER BY table_type <> 'SEQUENCE', table_name",
    "SELECT routine_type, routine_name, '' FROM information_schema.routines WHERE routine_schema = ? \
     ORDER BY 1, 2",
    "SELECT 'TRIGGER', trigger_name, event_object_table FROM information_schema.triggers \
     WHERE trigger_schema = ? ORDER BY action_order, trigger_name",
    "SELECT 'EVENT', event_name, '' FROM information_schema.events WHERE event_schema = ? ORDER BY 2",
];
const COLUMNS: &str = "SELECT table_name, column_name FROM information_schema.columns \
    WHERE table_schema = ? AND extra NOT RLIKE 'VIRTUAL|STORED|PERSISTENT' ORDER BY ordinal_position";
const COLLATION: &str =
    "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?";
/// A copy of such a table would lead to the same rows elsewhere.
const REMOTE_ENGINES: [&str; 3] = ["ENGINE=FEDERATED", "ENGINE=CONNECT", "ENGINE=SPIDER"];
/// A view's table, column or function is missing.
const BROKEN_VIEW: [u16; 5] = [1054, 1146, 1305, 1356, 1370];

pub(super) struct Object {
    kind: String,
    pub name: String,
    /// The table that it is or belongs to. Empty for everything else.
    pub table: String,
    /// What the session must be set to, so that the definition means the same again.
    settings: String,
    /// MariaDB prints a binary default as it is.
    definition: Vec<u8>,
}

pub(super) struct Schema {
    pub name: String,
    collation: String,
    pub objects: Vec<Object>,
}

impl Schema {
    pub fn read(connection: &mut Conn, database: &str) -> Result<Self> {
        let mut objects = Vec::new();
        for query in OBJECTS {
            for (kind, name, table) in
                connection.exec::<(String, String, String), _, _>(query, (database,))?
            {
                let mut object =
                    Object { kind, name, table, settings: String::new(), definition: Vec::new() };
                if !object.is_own() {
                    object.read(connection, database)?;
                }
                objects.push(object);
            }
        }
        let collation = connection.exec_first(COLLATION, (database,))?.unwrap_or_default();
        Ok(Self { name: database.to_owned(), collation, objects })
    }

    /// For each table, and under the empty name for all else, a text that changes with it.
    pub fn fingerprints(&self, connection: &mut Conn) -> Result<BTreeMap<String, String>> {
        let mut texts = BTreeMap::from([(String::new(), self.collation.clone())]);
        for Object { name, table, definition, .. } in &self.objects {
            texts
                .entry(table.clone())
                .or_default()
                .push_str(&format!("{name} {}", definition.escape_ascii()));
        }
        let tables: Vec<_> = self.objects.iter().filter(|it| it.has_rows()).collect();
        let names: Vec<_> = tables.iter().map(|it| it.sql_name(&self.name)).collect();
        if !names.is_empty() {
            let sums: Vec<(Vec<u8>, Option<u64>)> =
                connection.query(format!("CHECKSUM TABLE {}", names.join(", ")))?;
            for (table, (_, sum)) in tables.iter().zip(sums) {
                texts.entry(table.name.clone()).or_default().push_str(&format!("{sum:?}"));
            }
        }
        texts.values_mut().for_each(|text| *text = blake3::hash(text.as_bytes()).to_string());
        Ok(texts)
    }

    /// For each table, the list of the columns that take a value.
    pub fn columns(&self, connection: &mut Conn) -> Result<BTreeMap<String, Vec<String>>> {
        let mut columns = BTreeMap::<_, Vec<_>>::new();
        for (table, column) in connection.exec::<(String, String), _, _>(COLUMNS, (&self.name,))? {
            columns.entry(table).or_default().push(quoted(&column));
        }
        Ok(columns)
    }

    /// Makes its objects, or those that go with `tables`, in the database `to`, which `owner` is in.
    /// `fill` gives a table its rows, before any trigger could fire.
    pub fn make(
        &self,
        owner: &mut Conn,
        to: &str,
        tables: Option<&[String]>,
        mut fill: impl FnMut(&Object) -> Result<()>,
    ) -> Result<()> {
        if tables.is_none() {
            owner.query_drop(format!("ALTER DATABASE {to} COLLATE {}", self.collation))?;
        }
        let is_wanted =
            |it: &&Object| !it.is_own() && tables.is_none_or(|names| names.contains(&it.table));
        let (mut views, others): (Vec<_>, Vec<_>) =
            self.objects.iter().filter(is_wanted).partition(|it| it.kind == "VIEW");
        let (mut renamer, dialect) = (Renamer::new(to, &self.name), dialect_of(owner)?);
        let mut make = |object: &Object| {
            let dialect = dialect.with_sql_mode(&object.settings);
            let definition = renamer.rename(&object.definition, dialect);
            owner.query_drop(&object.settings)?;
            match str::from_utf8(&definition) {
                Ok(definition) => owner.query_drop(definition),
                Err(_) => owner.query_drop(format!("EXECUTE IMMEDIATE {}", literal(&definition))),
            }
        };
        for object in others {
            if REMOTE_ENGINES.iter().any(|it| {
                object.has_rows()
                    && String::from_utf8_lossy(&object.definition).contains(&format!("\n) {it}"))
            }) {
                return Err(object.failure("its rows are on another server"));
            }
            make(object).map_err(|error| object.failure(super::message_of(&error)))?;
            if object.has_rows() {
                fill(object)?;
            }
        }
        // A view may use another. Those that are left over do not work in the original either.
        loop {
            let count = views.len();
            for view in std::mem::take(&mut views) {
                match make(view) {
                    Err(error) if code_of(&error).is_some_and(|it| BROKEN_VIEW.contains(&it)) => {
                        views.push(view)
                    }
                    made => made.map_err(|error| view.failure(super::message_of(&error)))?,
                }
            }
            if views.len() == count {
                return Ok(());
            }
        }
    }
}

impl Object {
    pub fn has_rows(&self) -> bool {
        matches!(&*self.kind, "TABLE" | "SEQUENCE")
    }

    fn is_own(&self) -> bool {
        self.kind == "TRIGGER" && log::is_own_trigger(&self.name)
    }

    pub fn sql_name(&self, database: &str) -> String {
        format!("{}.{}", quoted(database), quoted(&self.name))
    }

    pub fn failure(&self, cause: impl std::fmt::Display) -> Error {
        let kind = self.kind.to_lowercase();
        Error::engine("it cannot be copied")(format!(
            "{kind} {}: {cause}",
            self.name.escape_debug()
        ))
    }

    fn read(&mut self, connection: &mut Conn, database: &str) -> Result<()> {
        let query = format!("SHOW CREATE {} {}", self.kind, self.sql_name(database));
        let row: Option<Row> =
            connection.query_first(query).map_err(|it| self.failure(super::message_of(&it)))?;
        let field = |names: &[&str]| {
            let row = row.as_ref()?;
            let is_named =
                |it: &mysql::Column| names.iter().any(|name| it.name_str().starts_with(name));
            row.get::<Option<Vec<u8>>, _>(row.columns_ref().iter().position(is_named)?)?
        };
        let hidden = || self.failure("the login may not read its definition");
        self.definition = field(&["Create ", "SQL Original Statement"]).ok_or_else(hidden)?;
        if self.kind == "EVENT" {
            // One of production's must not run even once.
            let text = String::from_utf8_lossy(&self.definition);
            self.definition = text.replacen("PRESERVE ENABLE", "PRESERVE DISABLE", 1).into();
        }
        self.settings =
            format!("SET sql_mode = '{}'", field(&["sql_mode"]).unwrap_or_default().escape_ascii());
        if let Some(collation) = field(&["collation_connection"]) {
            self.settings += &format!(", collation_connection = '{}'", collation.escape_ascii());
        }
        Ok(())
    }
}

pub(super) fn dialect_of(connection: &mut Conn) -> Result<Dialect> {
    let settings: Option<(String, String)> =
        connection.query_first("SELECT version(), @@sql_mode LIMIT 1")?;
    let (version, mode) = settings.unwrap_or_default();
    Ok(Dialect::of_server(&version).with_sql_mode(&mode))
}
