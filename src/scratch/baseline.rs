//! What a scratch area held before a job, and how it is brought back to that for the next.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::area::{Area, make_empty};
use super::changes::{Comparison, Witnesses, record_leftovers};
use super::copy::copy_time;
use super::fixture::Fixture;
use super::stat::Stat;
use super::walk::{remove_tree, walk};
use crate::config::Folder;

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

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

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
