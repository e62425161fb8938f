//! What every engine implements.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::Result;
use crate::audit::{Detail, Snapshot};
use crate::model::Journal;
use crate::model::audit::Diff;
use crate::protocols::ServerCopy;

/// One `[[database]]` with its set-up done. Every test of a process shares it.
pub(crate) trait Template: Send + Sync {
    /// A copy that no other test uses, in this process or another. Its writes go into `journal`.
    fn copy(self: Arc<Self>, journal: Arc<Journal>) -> Result<Box<dyn Throwaway>>;

    /// What every copy holds at first. It is taken once, and only if a test needs it.
    fn snapshot(&self) -> Result<Snapshot>;

    /// Takes out of a diff what the engine itself has put into a copy.
    fn hide_own(&self, _diff: &mut Diff) {}

    /// The run has ended.
    fn close(&self) {}
}

/// One test's copy. Each call fails if its server has died, and so does the test.
pub(crate) trait Throwaway: Send + Sync {
    fn access(&self) -> Access;

    fn snapshot(&self) -> Result<Snapshot>;

    /// Puts every write that has been committed so far into the journal.
    fn read_log(&self) -> Result<()>;

    /// The clients are dead. Gives what they have sent some seconds to finish, and ends the rest.
    fn end_sessions(&self) -> Result<()>;

    /// Whether a second witness, beside an empty log, proves that it is as the template is. Such a
    /// copy is not compared, and serves another test.
    fn is_untouched(&self) -> Result<bool>;

    /// The rows that differ from `earlier`, if that witness proves that no definition was ever
    /// changed, and names the tables that were. Its sessions have ended.
    fn diff_of_rows(&self, _earlier: &Snapshot, _: Detail) -> Result<Option<Diff>> {
        Ok(None)
    }

    /// Gives it back, for another test if it `is_untouched`. Dropping it must count as touched.
    fn release(self: Box<Self>, is_untouched: bool);
}

/// How a test's code gets at a database that stands in for its own.
#[derive(Clone)]
pub(crate) enum Access {
    Server(Box<ServerCopy>),
    File(PathBuf),
}
