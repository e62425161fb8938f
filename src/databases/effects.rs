//! Joins the two witnesses of a throwaway, its diff and its journal, into effects. Pure.

use std::collections::{HashMap, HashSet};

use crate::config::{AllowWrite, DatabaseEngine};
use crate::model::audit::{Diff, Edit, Extent, SchemaChange, TableDiff};
use crate::model::{
    Action, DatabaseChange, DatabaseEffect, Effect, Ledger, Statement, Subject, Writes, Written,
};

const EDITS: [Edit; 3] = [Edit::Added, Edit::Changed, Edit::Removed];

/// One effect, with the name by which `allow_write` permits it and the writes that explain it.
struct Finding<'a> {
    name: String,
    change: DatabaseChange,
    writes: Vec<&'a Writes>,
}

/// Each with its place in the order of the test's effects.
pub(super) fn effects(
    database: &str,
    engine: DatabaseEngine,
    diff: Diff,
    written: Written,
    allow_write: &AllowWrite,
) -> Vec<(u64, Effect)> {
    let mut tables = HashMap::<&str, Vec<_>>::new();
    let (mut definitions, mut findings) = (Vec::new(), Vec::new());
    let mut subjects: Vec<_> = written.subjects.iter().collect();
    subjects.sort_by_key(|(_, writes)| writes.order);
    for (subject, writes) in subjects {
        match subject {
            Subject::Table(name, edit) => tables.entry(name).or_default().push((*edit, writes)),
            Subject::Definition(name) => definitions.push((name.as_str(), writes)),
            Subject::Channel(name) => {
                let (channel, payload) = (name.clone(), writes.payload.clone());
                let change = DatabaseChange::Notified { channel, payload };
                findings.push(Finding { name: name.clone(), change, writes: vec![writes] });
            }
        }
    }
    let schema = schema_findings(&diff.schema, &definitions);
    // A write to all tables at once explains each that has changed, and is a finding too.
    let sweeping = tables.get(Extent::ANY_TABLE).cloned();
    for table in &diff.tables {
        let mut writes = tables.remove(table.name.as_str()).unwrap_or_default();
        writes.extend(sweeping.iter().flatten());
        if writes.is_empty() {
            // Dropping a table or a column changes rows too.
            let altering = definitions.iter().filter(|(name, _)| *name == table.name);
            writes.extend(altering.map(|(_, writes)| (None, *writes)));
        }
        findings.extend(row_findings(table, &writes, engine == DatabaseEngine::Redis));
    }
    let mut rewritten: Vec<_> = tables.into_iter().collect();
    rewritten.sort_by_key(|(name, _)| *name);
    // Rows that went with their table are no write of their own.
    rewritten.retain(|(name, _)| !schema.iter().any(|finding| finding.name == *name));
    findings.extend(schema);
    let mut shown: HashSet<&Statement> =
        findings.iter().flat_map(|it| &it.writes).flat_map(|it| &it.statements).collect();
    // A table comes before what is named after it, and one statement is shown once.
    definitions.sort_by_key(|(name, _)| *name);
    for (name, writes) in definitions {
        let is_shown = writes.statements.iter().all(|statement| shown.contains(statement));
        if !is_shown {
            shown.extend(&writes.statements);
            findings.push(undone(name, vec![writes]));
        }
    }
    findings.extend(rewritten.into_iter().map(|(name, writes)| {
        undone(name, writes.into_iter().map(|(_, writes)| writes).collect())
    }));
    findings.into_iter().map(|finding| finding.into_effect(database, engine, allow_write)).collect()
}

fn undone<'a>(name: &str, writes: Vec<&'a Writes>) -> Finding<'a> {
    Finding { name: name.into(), change: DatabaseChange::Undone { name: name.into() }, writes }
}

/// A write whose own kind of edit is not in the diff, such as an update of a new row, goes with the
/// table's first finding.
fn row_findings<'a>(
    table: &TableDiff,
    writes: &[(Option<Edit>, &'a Writes)],
    are_keys: bool,
) -> Vec<Finding<'a>> {
    let edits: Vec<_> = EDITS.into_iter().filter(|&edit| table.count(edit) > 0).collect();
    let finding = |&edit: &Edit| {
        let explains = |own: Option<Edit>| match own {
            Some(own) if edits.contains(&own) => own == edit,
            Some(_) => edit == edits[0],
            None => true,
        };
        let mut own: Vec<_> = writes.iter().filter(|(own, _)| explains(*own)).collect();
        if own.is_empty() {
            own.extend(writes);
        }
        own.sort_by_key(|(own, _)| *own != Some(edit));
        let first = table.rows.iter().filter(|row| row.edit == edit).cloned().collect();
        let (name, count) = (table.name.clone(), table.count(edit));
        let change = DatabaseChange::Rows { table: name.clone(), edit, count, first, are_keys };
        Finding { name, change, writes: own.into_iter().map(|(_, writes)| *writes).collect() }
    };
    edits.iter().map(finding).collect()
}

/// Whether `name` is `owner`, or is named after it, as its index, constraint or trigger is.
fn is_named_after(name: &str, owner: &str) -> bool {
    name.strip_prefix(owner)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '_', '(']))
}

fn schema_findings<'a>(
    changes: &[SchemaChange],
    definitions: &[(&str, &'a Writes)],
) -> Vec<Finding<'a>> {
    let whole_tables: Vec<_> =
        changes.iter().filter(|it| it.kind == "table" && it.edit != Edit::Changed).collect();
    let is_implied = |change: &SchemaChange| match change.kind.as_str() {
        // A counter moves with every insert, even one that is rolled back.
        "sequence" if change.edit == Edit::Changed => {
            !definitions.iter().any(|(name, _)| *name == change.name)
        }
        "sequence" | "index" | "constraint" | "trigger" => (whole_tables.iter())
            .any(|table| table.edit == change.edit && is_named_after(&change.name, &table.name)),
        _ => false,
    };
    let mut findings = Vec::new();
    for SchemaChange { kind, name, edit, .. } in changes.iter().filter(|it| !is_implied(it)) {
        let named = definitions.iter().filter(|(own, _)| is_named_after(name, own));
        let mut writes: Vec<_> = named.map(|(_, writes)| *writes).collect();
        if writes.is_empty() {
            // The engine's log has another name for it.
            writes.extend(definitions.iter().map(|(_, writes)| writes));
        }
        let change = DatabaseChange::Schema { kind: kind.clone(), name: name.clone(), edit: *edit };
        findings.push(Finding { name: name.clone(), change, writes });
    }
    findings
}

impl Finding<'_> {
    fn into_effect(
        self,
        database: &str,
        engine: DatabaseEngine,
        allow_write: &AllowWrite,
    ) -> (u64, Effect) {
        const MOST_STATEMENTS: usize = 5;
        let Self { name, change, writes } = self;
        let all = || writes.iter().flat_map(|writes| &writes.statements);
        let mut statements: Vec<Statement> = Vec::new();
        for statement in all().filter(|statement| !statement.text.is_empty()) {
            if statements.len() < MOST_STATEMENTS && !statements.contains(statement) {
                statements.push(statement.clone());
            }
        }
        let by = all().next().map(|first| first.by.clone()).unwrap_or_default();
        let order = writes.iter().map(|writes| writes.order).min().unwrap_or_else(Ledger::now);
        let times = match change {
            DatabaseChange::Notified { .. } => writes.iter().map(|writes| writes.count).sum(),
            _ => 1,
        };
        let permitted = [name.replace('"', ""), name]
            .iter()
            .any(|it| allow_write.covers_in_database(database, it));
        let is_mysql = engine == DatabaseEngine::Mysql;
        let effect = DatabaseEffect { database: database.to_owned(), change, statements, is_mysql };
        (order, Effect { times, permitted, ..Effect::new(Action::Database(Box::new(effect)), by) })
    }
}
