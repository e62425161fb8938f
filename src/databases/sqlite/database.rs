//! One SQLite file that a job uses, and the effects that it has had there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::copy::{Changes, WorkingCopy};
use crate::audit::sqlite_file::{self, Comparison, Locking, Stamp, stamp};
use crate::audit::{self, Detail};
use crate::databases::effects::effects;
use crate::databases::tracked::{Judge, LISTED_ROWS};
use crate::model::audit::Diff;
use crate::model::{Action, DatabaseChange, DatabaseEffect, Effect, Journal, Subject, Writer};

/// The table on the first page, which holds every definition.
const SCHEMA: &str = "sqlite_schema";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Real,
    /// It lies in the scratch area, and is its own copy.
    Fixture,
    Throwaway,
}

pub(crate) struct Database {
    pub(super) name: String,
    /// The path that the code opens.
    pub at: PathBuf,
    pub(super) origin: Origin,
    /// No change to it fails the job.
    pub(super) is_permitted: bool,
    pub(super) shows_values: bool,
    pub(super) store: PathBuf,
    /// `None` while the real file is only read.
    pub copy: Option<WorkingCopy>,
    /// The real file's length and time before a sealed test first went at it without SQLite.
    pub(super) before_edit: Option<Stamp>,
    /// By thread, the opens for writing that were given the real file, and have yet to use it as
    /// SQLite would. Any other program's writes fail there, unseen.
    pub unproven: HashMap<i32, (u64, Effect)>,
}

impl Database {
    pub(super) fn new(name: &str, at: &Path, origin: Origin, store: &Path) -> Self {
        Self {
            name: name.to_owned(),
            at: at.to_owned(),
            origin,
            is_permitted: false,
            shows_values: false,
            store: store.to_owned(),
            copy: None,
            before_edit: None,
            unproven: HashMap::new(),
        }
    }

    pub fn is_fixture(&self) -> bool {
        self.origin == Origin::Fixture
    }

    pub fn copy_path(&self) -> Option<&PathBuf> {
        self.copy.as_ref().map(|copy| &copy.path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.at].into_iter().chain(self.copy_path()).map(PathBuf::as_path)
    }

    /// Whether an open descriptor of this file is one of the database's.
    pub fn is_read_through(&self, file: &Path) -> bool {
        self.paths().any(|path| path.as_os_str() == file.as_os_str())
    }

    /// Whether a new connection to this path leads to the database. Once a sealed test has replaced
    /// the real file, only those that are open still use the copy.
    pub fn is_at(&self, path: &Path) -> bool {
        self.is_read_through(path) && self.before_edit.is_none_or(|it| it == stamp(&self.at))
    }

    /// By its name, or by as much of the end of its path as tells it from another.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.name == name || self.at.ends_with(name)
    }

    /// `copy` must write a consistent copy of its first path to its second.
    pub fn make_copy(
        &mut self,
        copy: impl FnOnce(&Path, &Path) -> audit::Result<()>,
    ) -> audit::Result<&mut WorkingCopy> {
        let made = match self.copy.take() {
            Some(made) => made,
            None if self.is_fixture() => WorkingCopy::watch(self.at.clone(), &self.store, None)?,
            None => WorkingCopy::new(&self.name, &self.store, |to| copy(&self.at, to))?,
        };
        Ok(self.copy.insert(made))
    }

    pub(super) fn changes(&mut self, detail: Detail) -> audit::Result<Diff> {
        let copy = self.make_copy(|from, to| sqlite_file::copy(from, to, Locking::SparingLog))?;
        Ok(copy.since_arranged(detail)?.diff)
    }

    pub(super) fn record(&mut self, judge: &Judge) {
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
            let effect = DatabaseEffect { database, change, statements: Vec::new() };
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
        match effects(&self.name, false, diff, journal.take(), judge.allow_write) {
            none if none.is_empty() && (has_unseen_commit || !commits.is_empty()) => {
                of_the_whole(DatabaseChange::Undone { name: String::new() })
            }
            found => found,
        }
    }
}
