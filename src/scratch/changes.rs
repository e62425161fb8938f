//! Compares the scratch area with how it was. This finds changes even where the guard saw no call.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::area::{Area, make_empty};
use super::copy::copy_time;
use super::fixture::Fixture;
use super::stat::Stat;
use super::walk::{remove_tree, walk};
use crate::config::paths::{MACHINE_TEMP, machine_temp, within};
use crate::config::{AllowWrite, Folder, Part, belongs_to, has_credential_name, switched_off};
use crate::model::{
    Action, Change, Content, Data, Effect, Ledger, Room, ToolCache, Touch, Touched,
};
use crate::secret::Decoys;

/// Larger files are not searched for decoys.
const LARGEST_SEARCHED: u64 = 64 << 20;

impl Area {
    /// Makes each folder anew, unless it is known to be untouched. That may leave a fixture in the
    /// workspace, so each job must begin with [`Self::furnish`].
    pub fn reset(&self, baseline: &mut Baseline) -> io::Result<()> {
        for folder in Folder::ALL {
            if folder != Folder::Workspace || baseline.fixture.is_none() {
                self.empty(folder, baseline)?;
            }
        }
        Ok(())
    }

    fn empty(&self, folder: Folder, baseline: &mut Baseline) -> io::Result<()> {
        if !baseline.pristine[folder as usize] {
            remove_tree(self.folder(folder))?;
            make_empty(self.folder(folder))?;
            baseline.retake(self, folder, true)?;
        }
        Ok(())
    }

    /// Leaves this fixture in the workspace, and nothing else. The last job's copy stays if it is
    /// of the same, and has only been read.
    pub fn furnish(&self, fixture: Fixture, baseline: &mut Baseline) -> io::Result<()> {
        let is_same = baseline.fixture.take().is_some_and(|last| last.can_stand_for(&fixture));
        if !(is_same && baseline.undo_reads(self)?) {
            self.empty(Folder::Workspace, baseline)?;
            if fixture.is_empty() {
                return Ok(());
            }
            let copied = fixture.copy();
            baseline.retake(self, Folder::Workspace, false).and(copied)?;
        }
        baseline.fixture = Some(fixture);
        Ok(())
    }
}

/// What each folder of an area held before the test.
#[derive(Default)]
pub(crate) struct Baseline {
    entries: [BTreeMap<OsString, Stat>; 3],
    pristine: [bool; 3],
    /// What the workspace is a copy of, until anything is seen to touch it.
    fixture: Option<Fixture>,
    comparisons: u64,
}

/// What a comparison consults, and where it writes.
pub(crate) struct Witnesses<'a> {
    pub touched: Touched,
    pub allow_write: &'a AllowWrite,
    pub decoys: &'a Decoys,
    pub ledger: &'a Ledger,
    /// SQLite files whose changes are reported by rows instead.
    pub databases: &'a [PathBuf],
}

impl Baseline {
    pub fn of_new(area: &Area) -> io::Result<Self> {
        let mut baseline = Self::default();
        Folder::ALL.into_iter().try_for_each(|folder| baseline.retake(area, folder, true))?;
        Ok(baseline)
    }

    pub fn retake(&mut self, area: &Area, folder: Folder, is_pristine: bool) -> io::Result<()> {
        self.fixture.take_if(|_| folder == Folder::Workspace);
        let entries = &mut self.entries[folder as usize];
        entries.clear();
        self.pristine[folder as usize] = is_pristine;
        walk(area.folder(folder), &mut |path, metadata| {
            entries.insert(path.into(), Stat::of(metadata));
        })
    }

    /// Whether an entry is as it was, or is still missing.
    pub fn is_unchanged(&self, path: &Path) -> bool {
        let old = self.entries.iter().find_map(|entries| entries.get(path.as_os_str()));
        match (old, path.symlink_metadata()) {
            (Some(old), Ok(now)) => !old.differs(&Stat::of(&now)),
            (old, now) => old.is_none() && now.is_err(),
        }
    }

    /// What the folder holds now, and did not.
    pub fn new_entries(&self, area: &Area, folder: Folder) -> io::Result<Vec<PathBuf>> {
        let (known, mut new) = (&self.entries[folder as usize], Vec::new());
        walk(area.folder(folder), &mut |path, _| {
            new.extend((!known.contains_key(path.as_os_str())).then(|| path.to_owned()));
        })?;
        Ok(new)
    }

    /// Makes these entries count as new again.
    pub fn forget(&mut self, folder: Folder, paths: &[PathBuf]) {
        paths.iter().for_each(|path| _ = self.entries[folder as usize].remove(path.as_os_str()));
    }

    /// Saves walking the folder. Any entry made in it has moved its modification time, and setting
    /// that back has moved its change time.
    fn is_still_empty(&self, area: &Area, folder: Folder) -> bool {
        let path = area.folder(folder);
        let made = self.entries[folder as usize].get(path.as_os_str());
        self.pristine[folder as usize]
            && made
                .zip(path.symlink_metadata().ok())
                .is_some_and(|(made, now)| made.is_untouched(&Stat::of(&now)))
    }

    /// Sets the workspace's access times back. False if more has happened to it than reads.
    fn undo_reads(&mut self, area: &Area) -> io::Result<bool> {
        let entries = &mut self.entries[Folder::Workspace as usize];
        let (mut untouched, mut found, mut read) = (0, 0, Vec::new());
        walk(area.folder(Folder::Workspace), &mut |path, now| {
            let old = entries.get(path.as_os_str());
            found += 1;
            untouched += usize::from(old.is_some_and(|old| old.is_untouched(&Stat::of(now))));
            if now.is_file() && now.accessed().ok() != now.modified().ok() {
                read.push((path.to_owned(), now.clone()));
            }
        })?;
        if untouched != found || found != entries.len() {
            return Ok(false);
        }
        for (file, metadata) in read {
            copy_time(&metadata, &file)?;
            let stat = Stat::of(&file.symlink_metadata()?);
            entries.insert(file.into(), stat);
        }
        Ok(true)
    }

    /// Records every change in these folders.
    pub fn compare(
        &mut self,
        area: &Area,
        folders: &[Folder],
        mut witnesses: Witnesses,
    ) -> io::Result<()> {
        self.comparisons += 1;
        for &folder in folders {
            if witnesses.touched.paths.is_empty() && self.is_still_empty(area, folder) {
                continue;
            }
            let mut comparison = Comparison::new(folder, area.folder(folder), &mut witnesses);
            comparison.run(&mut self.entries[folder as usize], self.comparisons)?;
            self.pristine[folder as usize] &= !comparison.is_touched;
            self.fixture.take_if(|_| folder == Folder::Workspace && comparison.is_touched);
        }
        witnesses.ledger.count_dropped(witnesses.touched.dropped);
        record_leftovers(&mut witnesses)
    }
}

/// Records what is left in the machine's temp folder, as if it lay in the test's own.
fn record_leftovers(witnesses: &mut Witnesses) -> io::Result<()> {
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

struct Comparison<'a, 'b> {
    folder: Folder,
    root: &'a Path,
    /// How reports begin a path below the root.
    prefix: &'static str,
    witnesses: &'a mut Witnesses<'b>,
    /// The old folders in which some entry is known to have changed.
    explained: BTreeSet<OsString>,
    is_touched: bool,
}

impl<'a, 'b> Comparison<'a, 'b> {
    fn new(folder: Folder, root: &'a Path, witnesses: &'a mut Witnesses<'b>) -> Self {
        // SQLite makes and removes its journals beside the database.
        let explained = witnesses.databases.iter().filter_map(|it| Some(it.parent()?.into()));
        let (prefix, explained) = (folder.prefix(), explained.collect());
        Self { folder, root, prefix, witnesses, explained, is_touched: false }
    }

    fn run(&mut self, before: &mut BTreeMap<OsString, Stat>, round: u64) -> io::Result<()> {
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_whose_time_was_put_back_is_not_taken_for_empty() {
        let root = tempfile::tempdir().unwrap();
        let area = Area::create(root.path().join("area"), "unused".as_ref()).unwrap();
        let (baseline, home) = (Baseline::of_new(&area).unwrap(), area.folder(Folder::Home));
        assert!(baseline.is_still_empty(&area, Folder::Home));
        let modified = home.metadata().unwrap().modified().unwrap();
        // Past a tick of the file system's clock.
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::write(home.join("a"), "").unwrap();
        fs::File::open(home).unwrap().set_modified(modified).unwrap();
        assert!(!baseline.is_still_empty(&area, Folder::Home));
    }

    #[test]
    fn a_write_that_no_guard_saw_and_whose_time_was_put_back_is_no_read() {
        let root = tempfile::tempdir().unwrap();
        let area = Area::create(root.path().join("area"), "unused".as_ref()).unwrap();
        let file = area.folder(Folder::Workspace).join("a");
        fs::write(&file, "old").unwrap();
        let (mut baseline, before) = (Baseline::of_new(&area).unwrap(), file.metadata().unwrap());
        assert!(baseline.undo_reads(&area).unwrap());
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::write(&file, "new").unwrap();
        copy_time(&before, &file).unwrap();
        assert!(!baseline.undo_reads(&area).unwrap());
    }
}
