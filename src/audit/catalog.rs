//! What the database engines share: definitions, and the walk over the tables of two snapshots.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Context;
use super::error::{Error, ErrorKind, Result};
use super::rows::{Detail, RowDiffer, Shape};
use crate::model::audit::{Diff, Edit, Extent, SchemaChange};

/// A database at one moment. `S` tells the engine where a table's rows are.
#[derive(Serialize, Deserialize)]
pub(super) struct Catalog<S> {
    pub definitions: Definitions,
    pub tables: BTreeMap<String, Table<S>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Table<S> {
    pub shape: Shape,
    pub rows: u64,
    pub storage: S,
}

/// Everything but rows, as text, by kind and name.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Definitions(BTreeMap<(String, String), String>);

impl Definitions {
    /// A second definition under one name is kept beside the first.
    pub fn insert(&mut self, kind: &str, name: &str, definition: &str) {
        let text = self.0.entry((kind.to_owned(), name.to_owned())).or_default();
        if !text.is_empty() {
            text.push_str("; ");
        }
        text.push_str(definition);
    }

    pub fn changes_since(&self, earlier: &Self, detail: Detail) -> Vec<SchemaChange> {
        let keys: BTreeSet<_> = earlier.0.keys().chain(self.0.keys()).collect();
        let shown = |text: Option<&String>| text.filter(|_| detail.values).cloned();
        let change = |key: &(String, String)| {
            let (before, after) = (earlier.0.get(key), self.0.get(key));
            let edit = match (before, after) {
                _ if before == after => return None,
                (None, _) => Edit::Added,
                (_, None) => Edit::Removed,
                _ => Edit::Changed,
            };
            let (kind, name) = key.clone();
            let (before, after) = (shown(before), shown(after));
            Some(SchemaChange { kind, name, edit, columns: Vec::new(), before, after })
        };
        keys.into_iter().filter_map(change).collect()
    }
}

impl<S> Default for Catalog<S> {
    fn default() -> Self {
        Self { definitions: Definitions::default(), tables: BTreeMap::new() }
    }
}

impl<S> Catalog<S> {
    /// Fails if `leave_out` names something that is no table or sequence here.
    pub fn check_left_out(&self, context: &Context) -> Result<()> {
        let is_table = |name: &String| {
            ["table", "sequence"]
                .iter()
                .any(|kind| self.definitions.0.contains_key(&(kind.to_string(), name.clone())))
        };
        context.left_out.iter().find(|name| !is_table(name)).map_or(Ok(()), |name| {
            let detail = format!("`leave_out` names {name:?}, which is no table or sequence");
            Err(Error::new(ErrorKind::Configuration, detail))
        })
    }

    /// `feed` gives the differ those rows of a table, before and after, that may differ.
    pub fn diff<T>(
        &self,
        after: &Catalog<T>,
        context: &Context,
        detail: Detail,
        mut feed: impl FnMut(Option<&Table<S>>, Option<&Table<T>>, &mut RowDiffer<'_>) -> Result<()>,
    ) -> Result<Diff> {
        let names: BTreeSet<&String> = self.tables.keys().chain(after.tables.keys()).collect();
        let mut tables = Vec::new();
        for name in &names {
            let (old, new) = (self.tables.get(*name), after.tables.get(*name));
            let mut differ = RowDiffer::new(
                old.map(|old| &old.shape),
                new.map(|new| &new.shape),
                context.store.path(),
            );
            feed(old, new, &mut differ).map_err(Error::in_table(name))?;
            tables.extend(differ.finish(name, detail)?);
        }
        let read = Extent::Database {
            tables: names.into_iter().cloned().collect(),
            rows: after.tables.values().map(|table| table.rows).sum(),
        };
        let mut schema = after.definitions.changes_since(&self.definitions, detail);
        for change in schema.iter_mut().filter(|change| change.kind == "table") {
            if let Some((old, new)) =
                self.tables.get(&change.name).zip(after.tables.get(&change.name))
            {
                let (old, new) = (&old.shape.columns, &new.shape.columns);
                for (own, other, edit) in [(new, old, Edit::Added), (old, new, Edit::Removed)] {
                    let only_own = own.iter().filter(|column| !other.contains(column));
                    change.columns.extend(only_own.map(|column| (column.clone(), edit)));
                }
            }
        }
        Ok(Diff { read, tables, schema })
    }
}

/// Puts text between marks, doubling those in it, as SQL has it for names.
pub(super) fn quote(name: &str, mark: char) -> String {
    format!("{mark}{}{mark}", name.replace(mark, &format!("{mark}{mark}")))
}
