//! One test's copy of a database, and what it is compared with.

use std::sync::{Arc, Mutex};

use super::effects::effects;
use super::engine::{Access, Template, Throwaway};
use super::error::{Error, Result};
use crate::audit::{Detail, Snapshot};
use crate::config::{AllowWrite, DatabaseEngine};
use crate::lock;
use crate::model::audit::Diff;
use crate::model::{Journal, Ledger, Subject};

/// Of each table and kind of edit.
pub(super) const LISTED_ROWS: usize = 10;

/// A snapshot reads from files of its own, so only one thread can compare it at a time.
type Moment = Arc<Mutex<Snapshot>>;

/// A template, with what all its copies share.
pub(crate) struct Original {
    pub name: String,
    pub template: Arc<dyn Template>,
    pub shows_values: bool,
    pub engine: DatabaseEngine,
    pub snapshot: Mutex<Option<Moment>>,
}

impl Original {
    fn snapshot(&self) -> Result<Moment> {
        let mut snapshot = lock(&self.snapshot);
        let taken = match snapshot.take() {
            Some(taken) => taken,
            None => Arc::new(Mutex::new(self.template.snapshot()?)),
        };
        Ok(snapshot.insert(taken).clone())
    }
}

/// Where a test's effects go, and which of them it permits.
pub(crate) struct Judge<'a> {
    pub ledger: &'a Ledger,
    pub allow_write: &'a AllowWrite,
}

pub(crate) struct Tracked {
    original: Arc<Original>,
    copy: Box<dyn Throwaway>,
    journal: Arc<Journal>,
    /// When `arrange` last ended. `None` stands for the template, here and below.
    arranged: Option<Moment>,
    /// Up to here, its changes are in the ledger.
    recorded: Option<Moment>,
}

impl Tracked {
    pub fn new(original: Arc<Original>) -> Result<Self> {
        let journal = Arc::<Journal>::default();
        let copy = original.template.clone().copy(journal.clone());
        let copy = copy.map_err(|error| error.of(&original.name))?;
        Ok(Self { original, copy, journal, arranged: None, recorded: None })
    }

    pub fn name(&self) -> &str {
        &self.original.name
    }

    pub fn access(&self) -> Access {
        self.copy.access()
    }

    /// Records what has changed since the last call.
    pub fn record(&mut self, judge: &Judge) -> Result<()> {
        self.try_record(judge, false).map(drop).map_err(self.named())
    }

    /// Takes what has changed for set-up.
    pub fn accept(&mut self) -> Result<()> {
        if self.journal.has_sessions() {
            self.copy.read_log().map_err(self.named())?;
            self.journal.take();
            let now = self.copy.snapshot().map_err(self.named())?;
            self.recorded = Some(Arc::new(Mutex::new(now)));
            self.arranged = self.recorded.clone();
        }
        Ok(())
    }

    /// Every row that differs from how it was arranged.
    pub fn changes(&self) -> Result<Diff> {
        let detail = Detail { rows_per_table: usize::MAX, values: true };
        let diff = self.copy.snapshot().and_then(|now| self.diff(&self.arranged, &now, detail));
        diff.map_err(self.named())
    }

    /// Records the rest, and gives the copy back. Every client must be dead by now.
    pub fn finish(mut self, judge: &Judge) -> Result<()> {
        let is_untouched = self.try_record(judge, true).map_err(self.named())?;
        self.copy.release(is_untouched);
        Ok(())
    }

    /// Says whether the copy is known to be as the template is.
    fn try_record(&mut self, judge: &Judge, is_over: bool) -> Result<bool> {
        if !self.journal.has_sessions() {
            return Ok(true);
        }
        if is_over {
            self.copy.end_sessions()?;
        }
        self.copy.read_log()?;
        let written = self.journal.take();
        let may_be_untouched = is_over && self.recorded.is_none() && written.subjects.is_empty();
        if may_be_untouched && self.copy.is_untouched()? {
            return Ok(true);
        }
        let Original { name, shows_values, engine, .. } = &*self.original;
        let detail = Detail { rows_per_table: 3 * LISTED_ROWS, values: *shows_values };
        let defines = written.subjects.keys().any(|it| matches!(it, Subject::Definition(_)));
        let rows = match is_over && !defines {
            true => self.copy.diff_of_rows(&lock(&*self.moment(&self.recorded)?), detail)?,
            false => None,
        };
        let diff = match rows {
            Some(diff) => diff,
            None => {
                let now = self.copy.snapshot()?;
                let diff = self.diff(&self.recorded, &now, detail)?;
                self.recorded = Some(Arc::new(Mutex::new(now)));
                diff
            }
        };
        judge.ledger.count_dropped(written.dropped);
        for (order, effect) in effects(name, *engine, diff, written, judge.allow_write) {
            judge.ledger.record_at(order, effect);
        }
        Ok(false)
    }

    fn moment(&self, moment: &Option<Moment>) -> Result<Moment> {
        moment.clone().map_or_else(|| self.original.snapshot(), Ok)
    }

    fn diff(&self, since: &Option<Moment>, now: &Snapshot, detail: Detail) -> Result<Diff> {
        let earlier = self.moment(since)?;
        let mut diff = lock(&earlier).diff_to(now, detail)?;
        self.original.template.hide_own(&mut diff);
        Ok(diff)
    }

    fn named(&self) -> impl FnOnce(Error) -> Error + use<> {
        let name = self.name().to_owned();
        move |error| error.of(&name)
    }
}
