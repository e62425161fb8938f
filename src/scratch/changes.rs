//! The second witness: the scratch area, compared with how it was.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::Area;
use super::walk::walk;
use crate::config::paths::{MACHINE_TEMP, machine_temp, within};
use crate::config::{AllowWrite, Folder, Part, switched_off};
use crate::model::{Action, Change, Effect, Ledger, Touch, Touched};
use crate::secret::Decoys;

/// Larger files are not searched for decoys.
const LARGEST_SEARCHED: u64 = 64 << 20;

#[derive(Clone, Copy)]
struct Facts {
    is_folder: bool,
    /// Inode, mode and owner, where the platform has them.
    identity: [u64; 4],
    length: u64,
    modified: Option<SystemTime>,
    changed: (i64, i64),
    /// The comparison that last saw this entry.
    seen: u64,
}

impl Facts {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (identity, changed) = {
            use std::os::unix::fs::MetadataExt;
            (
                [
                    metadata.ino(),
                    metadata.mode().into(),
                    metadata.uid().into(),
                    metadata.gid().into(),
                ],
                (metadata.ctime(), metadata.ctime_nsec()),
            )
        };
        #[cfg(not(unix))]
        let (identity, changed) = (
            [metadata.permissions().readonly().into(), metadata.is_symlink().into(), 0, 0],
            (0, 0),
        );
        Self {
            is_folder: metadata.is_dir(),
            identity,
            length: metadata.len(),
            modified: metadata.modified().ok(),
            changed,
            seen: 0,
        }
    }

    /// A folder's own time and size follow its entries, which are compared themselves.
    fn differs(&self, now: &Self) -> bool {
        self.is_folder != now.is_folder
            || self.identity != now.identity
            || (!self.is_folder && (self.length != now.length || self.modified != now.modified))
    }
}

#[derive(Default)]
pub(crate) struct Baseline {
    entries: [BTreeMap<OsString, Facts>; 3],
    pristine: [bool; 3],
    comparisons: u64,
}

/// What a comparison consults, and where it writes.
pub(crate) struct Witnesses<'a> {
    pub touched: Touched,
    pub allow_write: &'a AllowWrite,
    pub decoys: &'a Decoys,
    pub ledger: &'a Ledger,
}

impl Baseline {
    pub fn of_new(area: &Area) -> io::Result<Self> {
        let mut baseline = Self::default();
        Folder::ALL.into_iter().try_for_each(|folder| baseline.retake(area, folder, true))?;
        Ok(baseline)
    }

    pub fn retake(&mut self, area: &Area, folder: Folder, is_pristine: bool) -> io::Result<()> {
        let entries = &mut self.entries[folder as usize];
        entries.clear();
        self.pristine[folder as usize] = is_pristine;
        walk(area.folder(folder), &mut |path, metadata| {
            entries.insert(path.into(), Facts::of(metadata));
        })
    }

    pub(super) fn is_pristine(&self, folder: Folder) -> bool {
        self.pristine[folder as usize]
    }

    /// A new folder is dated back, so any entry that came since has moved its time. Setting that
    /// back again would move its change time.
    fn is_still_empty(&self, area: &Area, folder: Folder) -> bool {
        let path = area.folder(folder);
        let made = self.entries[folder as usize]
            .get(path.as_os_str())
            .filter(|_| cfg!(unix) && self.is_pristine(folder));
        made.zip(path.symlink_metadata().ok()).is_some_and(|(made, now)| {
            let now = Facts::of(&now);
            !made.differs(&now) && made.modified == now.modified && made.changed == now.changed
        })
    }

    /// Records every change in these folders.
    pub fn compare(
        &mut self,
        area: &Area,
        folders: &[Folder],
        mut witnesses: Witnesses,
    ) -> io::Result<()> {
        witnesses.ledger.count_dropped(witnesses.touched.dropped);
        self.comparisons += 1;
        for &folder in folders {
            if witnesses.touched.paths.is_empty() && self.is_still_empty(area, folder) {
                continue;
            }
            let mut comparison = Comparison {
                folder,
                root: area.folder(folder),
                prefix: folder.prefix(),
                witnesses: &mut witnesses,
                explained: BTreeSet::new(),
                is_touched: false,
            };
            comparison.run(&mut self.entries[folder as usize], self.comparisons)?;
            self.pristine[folder as usize] &= !comparison.is_touched;
        }
        record_leftovers(&mut witnesses)
    }
}

/// Records what is left in the machine's temp folder, as if it lay in the test's own.
fn record_leftovers(witnesses: &mut Witnesses) -> io::Result<()> {
    let Some(leftovers) = witnesses.touched.leftovers.take() else { return Ok(()) };
    let mut comparison = Comparison {
        folder: Folder::Temp,
        root: machine_temp(),
        prefix: MACHINE_TEMP,
        witnesses,
        explained: BTreeSet::new(),
        is_touched: false,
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

impl Comparison<'_, '_> {
    fn run(&mut self, before: &mut BTreeMap<OsString, Facts>, round: u64) -> io::Result<()> {
        let mut stirred = Vec::new();
        let is_blind = switched_off(Part::Walk);
        walk(self.root, &mut |path, metadata| {
            let now = Facts::of(metadata);
            let touch = self.witnesses.touched.paths.remove(path.as_os_str());
            self.is_touched |= touch.is_some();
            let change = match before.get_mut(path.as_os_str()) {
                None => Some(Change::Created),
                Some(old) => {
                    old.seen = round;
                    if old.differs(&now) {
                        Some(Change::Modified)
                    } else if touch.as_ref().is_some_and(|touch| touch.is_change) {
                        Some(if old.modified == now.modified {
                            Change::ModifiedThenRestored
                        } else {
                            Change::Modified
                        })
                    } else {
                        stirred.extend((old.modified != now.modified).then(|| path.to_owned()));
                        None
                    }
                }
            };
            if let Some(change) = change.filter(|_| !is_blind || touch.is_some()) {
                self.record(before, path, now.is_folder, change, touch);
            }
        })?;
        for (path, old) in before.iter().filter(|(_, old)| old.seen != round) {
            let touch = self.witnesses.touched.paths.remove(path);
            self.record(before, path.as_ref(), old.is_folder, Change::Deleted, touch);
        }
        let root = self.root;
        let vanished: Vec<_> = self
            .witnesses
            .touched
            .paths
            .extract_if(.., |path, _| within(path.as_ref(), root))
            .collect();
        for (path, touch) in vanished.into_iter().filter(|(_, touch)| touch.is_change) {
            self.record(
                before,
                path.as_ref(),
                touch.is_folder,
                Change::CreatedThenDeleted,
                Some(touch),
            );
        }
        // A folder's time gives away an entry that came and went unseen.
        for path in stirred {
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
        path.strip_prefix(self.root)
            .unwrap_or(path)
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/")
    }

    fn record(
        &mut self,
        before: &BTreeMap<OsString, Facts>,
        path: &Path,
        is_folder: bool,
        change: Change,
        touch: Option<Touch>,
    ) {
        self.is_touched = true;
        if self.folder == Folder::Temp && change != Change::Created {
            return;
        }
        self.explained.extend(
            path.parent()
                .map(Path::as_os_str)
                .filter(|parent| before.contains_key(*parent))
                .map(Into::into),
        );
        let Witnesses { allow_write, decoys, ledger, .. } = *self.witnesses;
        let inner = self.inner(path);
        let is_on_the_way =
            is_folder && !inner.is_empty() && allow_write.leads_through(self.folder, &inner);
        let permitted =
            allow_write.covers(self.folder, &inner) || (is_on_the_way && change != Change::Deleted);
        let shown = match (self.folder, inner.as_str()) {
            (Folder::Workspace, "") => "./".to_owned(),
            (_, inner) => format!(
                "{}{inner}{}",
                self.prefix,
                if is_folder && !inner.is_empty() { "/" } else { "" }
            ),
        };
        let is_searchable = || {
            path.symlink_metadata()
                .is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SEARCHED)
        };
        let content =
            (!decoys.is_empty() && is_searchable()).then(|| fs::read(path).unwrap_or_default());
        let decoys = content.map(|content| decoys.found_in(&content)).unwrap_or_default();
        let (order, by) = touch
            .map_or_else(|| (Ledger::now(), Default::default()), |touch| (touch.order, touch.by));
        ledger.record_at(
            order,
            Effect {
                permitted,
                decoys,
                ..Effect::new(Action::Changed { path: shown, change }, by)
            },
        );
    }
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
}
