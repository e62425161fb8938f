//! SQLite. A snapshot is a copy of the file. Two copies are compared page by page, and only the
//! rows whose bytes differ are decoded.

mod btree;
mod pages;
mod runs;
mod schema;

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};

use rusqlite::{Connection, ErrorCode, Statement};
use tempfile::TempDir;

use self::btree::{Cursor, Leaf};
use self::pages::{PageFile, PageSet};
use self::runs::{Run, differing, rows};
use self::schema::Storage;
use super::catalog::{Catalog, Table};
use super::error::{Error, ErrorKind, Result};
use super::rows::{Detail, RowDiffer};
use super::sqlite_file::linked::open_read_only;
use super::sqlite_file::{Locking, copy, is_identical};
use super::{Context, Recording, align};
use crate::model::audit::Diff;

/// On a larger file, SQLite's own check would cost several times the whole audit.
const LARGEST_FULLY_CHECKED: u64 = 4 << 20;

pub(super) struct Sqlite {
    original: PathBuf,
    before: Copy,
}

/// A private copy of the database, and what is in it.
struct Copy {
    connection: Connection,
    pages: PageFile,
    catalog: Catalog<Storage>,
    /// The pages of every table and index, less their overflow.
    tree_pages: PageSet,
    /// Last, so that the files in it are closed first.
    _folder: Option<TempDir>,
}

impl Sqlite {
    pub fn record(path: &Path, context: &Context) -> Result<Self> {
        let original = path::absolute(path).map_err(Error::at(path))?;
        let before = Copy::take(&original, context)?;
        before.catalog.check_left_out(context)?;
        Ok(Self { original, before })
    }
}

impl Recording for Sqlite {
    fn compare(&self, context: &Context, detail: Detail) -> Result<Diff> {
        let before = &self.before;
        if is_identical(&self.original, before.pages.file(), locking(context))? {
            return before.catalog.diff(&before.catalog, context, detail, |_, _, _| Ok(()));
        }
        before.diff_to(&Copy::take(&self.original, context)?, context, detail)
    }
}

/// A table, with the pages that hold its rows.
type Leaves = (String, Vec<u32>);

/// For files that have no logs, and that nothing writes to. Also gives the old one's tables.
pub(super) fn compare_files(
    old: &Path,
    new: &Path,
    store: &Path,
    detail: Detail,
) -> Result<(Diff, Vec<Leaves>)> {
    let context = Context::new(store)?;
    let before = Copy::open(old, None, &context)?;
    let diff = before.diff_to(&Copy::open(new, None, &context)?, &context, detail)?;
    let pages = |table: Table<Storage>| table.storage.leaves.iter().map(|leaf| leaf.page).collect();
    let tables = before.catalog.tables.into_iter().map(|(name, table)| (name, pages(table)));
    Ok((diff, tables.collect()))
}

impl Copy {
    fn diff_to(&self, after: &Self, context: &Context, detail: Detail) -> Result<Diff> {
        let before = self;
        let changed = before.pages.differences(&after.pages)?;
        // SQLite can rewrite the tail of a long row and leave its leaf as it was.
        let overflow_may_differ = (1..=before.pages.count().min(after.pages.count())).any(|page| {
            changed.contains(page)
                && !before.tree_pages.contains(page)
                && !after.tree_pages.contains(page)
        });
        let comparison = Comparison { before, after, changed, overflow_may_differ };
        before.catalog.diff(&after.catalog, context, detail, |old, new, differ| {
            comparison.feed(old, new, differ)
        })
    }
}

struct Comparison<'a> {
    before: &'a Copy,
    after: &'a Copy,
    changed: PageSet,
    overflow_may_differ: bool,
}

impl Comparison<'_> {
    fn feed(
        &self,
        old: Option<&Table<Storage>>,
        new: Option<&Table<Storage>>,
        differ: &mut RowDiffer<'_>,
    ) -> Result<()> {
        let runs = match (old, new) {
            (Some(old), Some(new)) => self.runs(old, new)?,
            (Some(only), None) | (None, Some(only)) => vec![[only; 2].map(Run::whole)],
            (None, None) => Vec::new(),
        };
        if runs.is_empty() {
            return Ok(());
        }
        let (mut old_query, mut new_query) = (self.before.prepare(old)?, self.after.prepare(new)?);
        for [old_run, new_run] in &runs {
            let old_rows = rows(old_query.as_mut().zip(Some(old_run)))?;
            let new_rows = rows(new_query.as_mut().zip(Some(new_run)))?;
            align::feed(old_rows, new_rows, align::add_cells, differ)?;
        }
        Ok(())
    }

    /// The rows that may differ.
    fn runs(&self, old: &Table<Storage>, new: &Table<Storage>) -> Result<Vec<[Run; 2]>> {
        let (whole, old, new) = (vec![[old, new].map(Run::whole)], &old.storage, &new.storage);
        let (old_file, new_file) = (&self.before.pages, &self.after.pages);
        // The same bytes mean other values under another definition or text encoding.
        if old.definition != new.definition || old_file.encoding() != new_file.encoding() {
            return Ok(whole);
        }
        let intact = self.intact_pages(old, new)?;
        if old.by_rowid && new.by_rowid {
            let sides = [Cursor::new(old_file, &old.leaves), Cursor::new(new_file, &new.leaves)];
            return differing(sides, &intact);
        }
        // Without a rowid, a query cannot ask for some of the rows.
        let is_intact = intact.len() == old.leaves.len() && intact.len() == new.leaves.len();
        Ok(if is_intact { Vec::new() } else { whole })
    }

    /// The pages that hold the very same rows of this table on both sides, and can be skipped.
    fn intact_pages(&self, old: &Storage, new: &Storage) -> Result<HashSet<u32>> {
        let mut intact = HashSet::new();
        if !self.before.pages.is_laid_out_like(&self.after.pages) {
            return Ok(intact);
        }
        let old_pages: HashSet<u32> = old.leaves.iter().map(|leaf| leaf.page).collect();
        for &Leaf { page, .. } in &new.leaves {
            let differs = self.changed.contains(page)
                || !old_pages.contains(&page)
                || self.overflow_may_differ
                    && btree::overflows_into(&self.after.pages, page, &self.changed)?;
            if !differs {
                intact.insert(page);
            }
        }
        Ok(intact)
    }
}

impl Copy {
    fn take(original: &Path, context: &Context) -> Result<Self> {
        let folder = tempfile::tempdir_in(context.store.path())?;
        let path = folder.path().join("copy");
        context.report(0, None);
        copy(original, &path, locking(context))?;
        Self::open(&path, Some(folder), context).map_err(|error| error.within(original.display()))
    }

    /// If it is given the file's `folder`, it removes both.
    fn open(path: &Path, folder: Option<TempDir>, context: &Context) -> Result<Self> {
        let connection = open_read_only(path, "immutable=1")?;
        // The application's own collations only order rows, and order does not matter here.
        connection
            .collation_needed(|connection, name| connection.create_collation(name, str::cmp))?;
        let pages = PageFile::open(path)?;
        // What is open stays readable, and then not even a crash leaves the copy behind.
        if cfg!(unix) && folder.is_some() {
            std::fs::remove_file(path)?;
        }
        if pages.file().metadata()?.len() <= LARGEST_FULLY_CHECKED {
            check_every_row(&connection)?;
        }
        let (catalog, tree_pages) = schema::read(&connection, &pages, context)?;
        Ok(Self { connection, pages, catalog, tree_pages, _folder: folder })
    }

    fn prepare(&self, table: Option<&Table<Storage>>) -> Result<Option<Statement<'_>>> {
        Ok(table.map(|table| self.connection.prepare(&table.storage.select)).transpose()?)
    }
}

fn locking(context: &Context) -> Locking {
    if context.in_test { Locking::SparingLog } else { Locking::Always }
}

/// Only damage counts: not a broken constraint, nor a function that the application alone has.
fn check_every_row(connection: &Connection) -> Result<()> {
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(finding) => match finding.strip_prefix("*** in database main ***") {
            Some(damage) => Err(Error::new(ErrorKind::Corrupt, damage.trim())),
            None => Ok(()),
        },
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
            Err(error.into())
        }
        Err(_) => Ok(()),
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Locked,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => ErrorKind::Corrupt,
            Some(ErrorCode::PermissionDenied) => ErrorKind::Denied,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
