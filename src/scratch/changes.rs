//! Compares the scratch area with how it was. This finds changes even where the guard saw no call.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::stat::Stat;
use super::walk::walk;
use crate::config::paths::{MACHINE_TEMP, machine_temp, within};
use crate::config::{AllowWrite, Folder, Part, belongs_to, has_credential_name, switched_off};
use crate::model::{
    Action, Change, Content, Data, Effect, Ledger, Room, ToolCache, Touch, Touched,
};
use crate::secret::Decoys;

/// Larger files are not searched for decoys.
const LARGEST_SEARCHED: u64 = 64 << 20;

/// What a comparison consults, and where it writes.
pub(crate) struct Witnesses<'a> {
    pub touched: Touched,
    pub allow_write: &'a AllowWrite,
    pub decoys: &'a Decoys,
    pub ledger: &'a Ledger,
    /// SQLite files whose changes are reported by rows instead.
    pub databases: &'a [PathBuf],
}

/// Records what is left in the machine's temp folder, as if it lay in the test's own.
pub(super) fn record_leftovers(witnesses: &mut Witnesses) -> io::Result<()> {
    let Some(leftovers) = witnesses.touched.leftovers.take() else { return Ok(()) };
    let mut comparison = Comparison {
        prefix: MACHINE_TEMP,
        ..Comparison::new(Folder::Temp, machine_temp(), witnesses)
    };
    leftovers.entries.iter().try_for_each(|entry| {
        walk(entry, &mut |path, metadata| {
            let touch = comparison.witnesses.touched.paths.remove(path.as_os_str());
            comparison.record(&BTreeMap::new(), path, metadata.is_dir(), Change::Created, touch);
        })
    })
}

pub(super) struct Comparison<'a, 'b> {
    folder: Folder,
    root: &'a Path,
    /// How reports begin a path below the root.
    prefix: &'static str,
    witnesses: &'a mut Witnesses<'b>,
    /// The old folders in which some entry is known to have changed.
    explained: BTreeSet<OsString>,
    pub is_touched: bool,
}

impl<'a, 'b> Comparison<'a, 'b> {
    pub fn new(folder: Folder, root: &'a Path, witnesses: &'a mut Witnesses<'b>) -> Self {
        // SQLite makes and removes its journals beside the database.
        let explained = witnesses.databases.iter().filter_map(|it| Some(it.parent()?.into()));
        let (prefix, explained) = (folder.prefix(), explained.collect());
        Self { folder, root, prefix, witnesses, explained, is_touched: false }
    }

    pub fn run(&mut self, before: &mut BTreeMap<OsString, Stat>, round: u64) -> io::Result<()> {
        let mut retimed = Vec::new();
        let is_blind = switched_off(Part::Walk);
        walk(self.root, &mut |path, metadata| {
            let now = Stat::of(metadata);
            let touch = self.witnesses.touched.paths.remove(path.as_os_str());
            self.is_touched |= touch.is_some();
            let was_written = touch.as_ref().is_some_and(|touch| touch.is_change);
            let change = before.get_mut(path.as_os_str()).map_or(Some(Change::Created), |old| {
                old.seen = round;
                let has_new_time = old.modified != now.modified;
                if old.differs(&now) || (was_written && has_new_time) {
                    return Some(Change::Modified);
                }
                retimed.extend(has_new_time.then(|| path.to_owned()));
                was_written.then_some(Change::ModifiedThenRestored)
            });
            if let Some(change) = change.filter(|_| !is_blind || touch.is_some()) {
                self.record(before, path, now.is_folder, change, touch);
            }
        })?;
        for (path, old) in before.iter().filter(|(_, old)| old.seen != round) {
            let touch = self.witnesses.touched.paths.remove(path);
            self.record(before, path.as_ref(), old.is_folder, Change::Deleted, touch);
        }
        let touched = &mut self.witnesses.touched.paths;
        let vanished: Vec<_> =
            touched.extract_if(.., |path, _| within(path.as_ref(), self.root)).collect();
        for (path, touch) in vanished {
            if touch.is_change {
                let (is_folder, change) = (touch.is_folder, Change::CreatedThenDeleted);
                self.record(before, path.as_ref(), is_folder, change, Some(touch));
            } else if touch.is_draft {
                self.explained.extend(Path::new(&path).parent().map(Into::into));
            }
        }
        // If nothing else explains a folder's new time, an entry was made in it and removed again.
        for path in retimed {
            self.is_touched = true;
            let may_change =
                self.witnesses.allow_write.leads_through(self.folder, &self.inner(&path));
            if !may_change && !is_blind && !self.explained.contains(path.as_os_str()) {
                self.record(before, &path, true, Change::ModifiedThenRestored, None);
            }
        }
        Ok(())
    }

    fn inner(&self, path: &Path) -> String {
        let inner = path.strip_prefix(self.root).unwrap_or(path);
        inner.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }

    fn record(
        &mut self,
        before: &BTreeMap<OsString, Stat>,
        path: &Path,
        is_folder: bool,
        change: Change,
        touch: Option<Touch>,
    ) {
        self.is_touched = true;
        let is_edited = touch.as_ref().is_some_and(|touch| touch.is_change);
        let has_rows =
            |database: &PathBuf| belongs_to(path, database) && !(is_edited && path == database);
        if (self.folder == Folder::Temp && change != Change::Created)
            || self.witnesses.databases.iter().any(has_rows)
        {
            return;
        }
        let parent = path.parent().map(Path::as_os_str);
        self.explained.extend(parent.filter(|parent| before.contains_key(*parent)).map(Into::into));
        let Witnesses { allow_write, decoys, ledger, .. } = *self.witnesses;
        let inner = self.inner(path);
        let is_subfolder = is_folder && !inner.is_empty();
        let is_on_the_way = is_subfolder && allow_write.leads_through(self.folder, &inner);
        let permitted =
            allow_write.covers(self.folder, &inner) || (is_on_the_way && change != Change::Deleted);
        let shown = match (self.folder, inner.as_str()) {
            (Folder::Workspace, "") => "./".to_owned(),
            (_, inner) => [self.prefix, inner, if is_subfolder { "/" } else { "" }].concat(),
        };
        let decoys = decoys_in(path, decoys).unwrap_or_default();
        if touch.is_none() && !permitted && self.folder != Folder::Temp {
            // The guard had no room to note it, and has counted it already.
            let dropped = &mut self.witnesses.touched.dropped;
            *dropped = dropped.saturating_sub(1);
        }
        let (order, by, old) = touch.map_or_else(
            || (Ledger::now(), Default::default(), None),
            |touch| (touch.order, touch.by, touch.before),
        );
        // A tool's thousands of new entries are one effect, so that they crowd out no other.
        let is_plain = || decoys.is_empty() && !has_credential_name(path);
        let is_new = matches!(change, Change::Created | Change::CreatedThenDeleted);
        if let Some(cache) = ToolCache::at(&shown).filter(|_| is_new && is_plain()) {
            let action = Action::Changed { path: cache.place.into(), change: Change::Created };
            return ledger.record_at(order, Effect { permitted, ..Effect::new(action, by) });
        }
        let effect = Effect::new(Action::Changed { path: shown, change }, by);
        let effect = Effect { permitted, decoys, ..effect };
        ledger.record_with(order, effect, |room| content(path, change, old, room));
    }
}

/// A changed file has content to show only if the guard saw what it held before.
fn content(path: &Path, change: Change, before: Option<Data>, room: Room) -> Option<Content> {
    let before = match change {
        Change::Created => None,
        Change::Modified => Some(before?),
        _ => return None,
    };
    let data = Data::of_file(path, room)?;
    let is_same = data.text.is_ok() && before.as_ref().map_or(data.size == 0, |old| *old == data);
    (!is_same).then_some(Content { before, data })
}

fn decoys_in(path: &Path, decoys: &Decoys) -> Option<Vec<String>> {
    let is_searchable = |file: Metadata| file.is_file() && file.len() <= LARGEST_SEARCHED;
    let is_searched = !decoys.is_empty() && path.symlink_metadata().is_ok_and(is_searchable);
    Some(decoys.found_in(&is_searched.then(|| fs::read(path))?.ok()?))
}
