//! Turns what has become of a job's SQLite files into effects.

use std::collections::HashSet;

use crate::audit::Detail;
use crate::audit::file_comparison::Comparison;
use crate::config::DatabaseEngine;
use crate::databases::effects::effects;
use crate::databases::error::{Error, Result};
use crate::databases::tracked::{Judge, LISTED_ROWS};
use crate::model::audit::Diff;
use crate::model::{Action, DatabaseChange, DatabaseEffect, Effect, Journal, Subject, Writer};
use crate::sqlite::{Changes, Database, SqliteFiles};

/// The table on the first page, which holds every definition.
const SCHEMA: &str = "sqlite_schema";

impl SqliteFiles {
    /// Records what has changed since the last call.
    pub fn record(&self, judge: &Judge) {
        self.lock().iter_mut().for_each(|database| database.record(judge));
    }

    /// Records the rest. Every process must be dead by now.
    pub fn finish(&self, judge: &Judge) {
        self.record(judge);
        for (_, (order, effect)) in self.lock().iter_mut().flat_map(|it| it.unproven.drain()) {
            judge.ledger.record_at(order, effect);
        }
    }

    /// Takes what has changed for set-up.
    pub fn accept(&self) -> Result<()> {
        let mut databases = self.lock();
        Ok(databases.iter_mut().flat_map(|it| &mut it.copy).try_for_each(|copy| copy.accept())?)
    }

    /// Every row that differs from how it was arranged. `None` if no such file has been opened.
    pub fn changes(&self, name: &str) -> Option<Result<Diff>> {
        let mut databases = self.lock();
        let database = databases.iter_mut().rev().find(|it| it.is_called(name))?;
        let detail = Detail { rows_per_table: usize::MAX, values: true };
        Some(database.changes(detail).map_err(|error| Error::from(error).of(name)))
    }
}

impl Database {
    fn record(&mut self, judge: &Judge) {
        let detail = Detail { rows_per_table: 3 * LISTED_ROWS, values: self.shows_values };
        let Some(changes) = self.copy.as_mut().and_then(|copy| copy.take_changes(detail)) else {
            return;
        };
        for (order, effect) in self.effects(changes, judge) {
            let permitted = effect.permitted || self.is_permitted;
            judge.ledger.record_at(order, Effect { permitted, ..effect });
        }
    }

    fn effects(&self, changes: Changes, judge: &Judge) -> Vec<(u64, Effect)> {
        let Changes { commits, has_unseen_commit, comparison } = changes;
        let first = commits.values().min_by_key(|writer| writer.order).cloned();
        let first = first.unwrap_or_else(|| Writer::now(Default::default()));
        let of_the_whole = |change| {
            let database = self.name.clone();
            let effect =
                DatabaseEffect { database, change, statements: Vec::new(), is_mysql: false };
            let effect = Effect::new(Action::Database(Box::new(effect)), first.by.clone());
            let permitted = judge.allow_write.covers_in_database(&self.name, "");
            vec![(first.order, Effect { permitted, ..effect })]
        };
        let Comparison { mut diff, tables } = match comparison {
            Ok(comparison) => comparison,
            Err(error) => return of_the_whole(DatabaseChange::Unread { reason: error.cause() }),
        };
        let journal = Journal::default();
        let note = |subject, writer: &Writer| journal.note(subject, "", writer.clone());
        let mut written: HashSet<_> = diff.tables.iter().map(|table| table.name.clone()).collect();
        // The first write to a table always changes one of the pages that it had before.
        for (name, pages) in tables {
            let writers = pages.iter().filter_map(|page| commits.get(page));
            if let Some(writer) = writers.min_by_key(|writer| writer.order) {
                note(Subject::Table(name.clone(), None), writer);
                written.insert(name);
            }
        }
        // A table's counter moves with its rows.
        diff.schema.retain(|it| it.kind != "sequence" || !written.contains(&it.name));
        let definer = commits.get(&1);
        let mut defined: Vec<_> = diff.schema.iter().map(|it| &*it.name).collect();
        defined.extend(definer.filter(|_| defined.is_empty()).map(|_| SCHEMA));
        for name in defined {
            note(Subject::Definition(name.to_owned()), definer.unwrap_or(&first));
        }
        match effects(&self.name, DatabaseEngine::Sqlite, diff, journal.take(), judge.allow_write) {
            none if none.is_empty() && (has_unseen_commit || !commits.is_empty()) => {
                of_the_whole(DatabaseChange::Undone { name: String::new() })
            }
            found => found,
        }
    }
}
