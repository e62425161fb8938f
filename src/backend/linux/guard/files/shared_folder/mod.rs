//! The names that a test makes in a folder that the whole machine shares, such as `/tmp`.
//!
//! An entry that a test made is its own, and goes when the test ends. Tests that run at once may
//! use one name, also from different processes. So each locks a byte of the folder that stands for
//! the entry, and the last to leave removes it. A real program may have put files below it, and a
//! test may have moved a real file there. Those stay.

mod identity;
mod locks;
mod made;

use std::collections::HashMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use self::identity::{identity, name_of};
use self::locks::Locks;
use self::made::Made;
use crate::config::paths::{SHARED_MEMORY, machine_temp, within};
use crate::scratch::walk;

/// The kernel keeps locks in a list, so entries past this many are not shared with other tests.
const MOST_LOCKED: usize = 1_000;

pub(crate) struct SharedFolders {
    /// The first has the locks and the lists for all of them.
    folders: Vec<PathBuf>,
    locks: Locks,
    entries: HashMap<PathBuf, Claim>,
    made: Made,
}

#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// A call that may make the entry is under way.
    Pending,
    /// Holds the entry's [`identity`].
    Made(i64),
}

impl Default for SharedFolders {
    fn default() -> Self {
        Self::new(vec![machine_temp().into(), SHARED_MEMORY.into()])
    }
}

impl SharedFolders {
    fn new(folders: Vec<PathBuf>) -> Self {
        let (locks, made) = (Locks::on(folders[0].clone()), Made::new(folders[0].clone()));
        Self { folders, locks, entries: HashMap::new(), made }
    }

    /// Whether this test or another that runs now has made `path`, or a folder above it.
    pub fn is_made_by_a_test(&self, path: &Path) -> bool {
        self.entry_of(path).is_some_and(|entry| self.is_claimed(&entry))
    }

    /// Whether the test had made `path` or a folder above it, and something else now has that name.
    pub fn is_replaced(&self, path: &Path) -> bool {
        self.entry_of(path).is_some_and(|entry| {
            self.entries.contains_key(&entry) && entry.exists() && !self.holds(&entry)
        })
    }

    /// Whether `path` is an entry that the test has claimed, and has yet to make.
    pub fn is_pending(&self, path: &Path) -> bool {
        self.entries.get(path) == Some(&Claim::Pending)
    }

    /// Whether nothing real is at `path` or above it.
    pub fn is_free_for_tests(&self, path: &Path) -> bool {
        let Some(entry) = self.entry_of(path) else { return false };
        // Another test may remove or replace its entry while we look. A real one stays.
        loop {
            let Some(seen) = identity(&entry) else { return !self.is_real_journal(&entry) };
            if self.is_claimed(&entry) {
                return true;
            } else if identity(&entry) == Some(seen) {
                return false;
            }
        }
    }

    /// Call it before a call that changes `path`, and [`Self::settle`] after that call.
    pub fn claim(&mut self, path: &Path) {
        let Some(entry) = self.entry_of(path) else { return };
        self.lock(name_of(&entry));
        // A real program may have taken the name since it was found to be free.
        let made = identity(&entry).filter(|_| self.is_claimed(&entry));
        let claim = made.map_or(Claim::Pending, Claim::Made);
        self.set_claim(entry, Some(claim));
    }

    /// A new entry is the test's only if its call `may_have_made` that very entry, or a test holds it.
    pub fn settle(&mut self, path: &Path, may_have_made: bool) {
        let Some(entry) = self.entry_of(path) else { return };
        let (name, before) = (name_of(&entry), self.entries.get(&entry).copied());
        let claim = identity(&entry).map(Claim::Made);
        let is_tests = claim == before
            || (may_have_made && path == entry)
            || matches!(claim, Some(Claim::Made(made)) if self.locks.is_held_by_another(made));
        self.set_claim(entry, claim.filter(|_| is_tests));
        self.locks.unlock(name);
    }

    /// The test has made the file that is at `path` now.
    pub fn note_made(&mut self, path: &Path) {
        if let Some((entry, file)) = self.entry_of(path).zip(path.symlink_metadata().ok()) {
            self.made.insert(&entry, path, &file);
        }
    }

    /// What is at `from` is about to get the name `to`. Only what was the test's stays the test's:
    /// what it has made in a shared folder, or all of it if it comes `from_scratch`.
    pub fn note_move(&mut self, from: &Path, to: &Path, from_scratch: bool) {
        let (old, Some(new)) = (self.entry_of(from), self.entry_of(to)) else { return };
        if !from_scratch && !self.is_made_by_a_test(from) {
            return;
        }
        let _ = walk(from, &mut |path, file| {
            if from_scratch || old.as_ref().is_some_and(|old| self.made.contains(old, path, file)) {
                let moved = to.iter().chain(path.iter().skip(from.iter().count()));
                self.made.insert(&new, &moved.collect::<PathBuf>(), file);
            }
        });
    }

    /// Whether `path` is or holds a file that this test did not make.
    pub fn holds_others_files(&self, path: &Path) -> bool {
        let Some(entry) = self.entry_of(path) else { return false };
        let mut is_own = true;
        let walked = walk(path, &mut |path, file| is_own &= self.made.contains(&entry, path, file));
        walked.is_err() || !is_own
    }

    fn set_claim(&mut self, entry: PathBuf, claim: Option<Claim>) {
        if let Some(Claim::Made(made)) = claim {
            self.lock(made);
        }
        let old = match claim {
            Some(claim) => self.entries.insert(entry, claim),
            None => self.entries.remove(&entry),
        };
        if let Some(Claim::Made(gone)) = old.filter(|_| old != claim) {
            self.locks.unlock(gone);
            self.made.remove_list(gone);
        }
    }

    /// The entries that this test has made or used, and that are still there.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let mut left: Vec<_> =
            self.entries.keys().filter(|entry| self.holds(entry)).cloned().collect();
        left.sort();
        left
    }

    /// The entry of a shared folder that is `path` or holds it.
    fn entry_of(&self, path: &Path) -> Option<PathBuf> {
        let folder = self.folders.iter().find(|folder| within(path, folder))?;
        Some(folder.join(path.strip_prefix(folder).ok()?.iter().next()?))
    }

    /// A real program may since have put a file of its own under that name.
    pub fn holds(&self, entry: &Path) -> bool {
        match self.entries.get(entry) {
            Some(&Claim::Made(made)) => identity(entry) == Some(made),
            // The test is binding a socket there. Every other call is made by the guard, and settled at once.
            Some(Claim::Pending) => {
                entry.symlink_metadata().is_ok_and(|it| it.file_type().is_socket())
            }
            None => false,
        }
    }

    fn is_claimed(&self, entry: &Path) -> bool {
        // Another test locks the name before it locks what it made, and again to remove that.
        let is_busy = || self.locks.is_held_by_another(name_of(entry));
        let is_held = || identity(entry).is_some_and(|made| self.locks.is_held_by_another(made));
        self.holds(entry) || is_busy() || is_held() || is_busy()
    }

    /// What SQLite keeps beside a real database is part of that database.
    fn is_real_journal(&self, entry: &Path) -> bool {
        let name = entry.to_string_lossy();
        let database = ["-journal", "-wal", "-shm"].iter().find_map(|end| name.strip_suffix(end));
        database.map(Path::new).is_some_and(|file| file.is_file() && !self.is_claimed(file))
    }

    fn lock(&self, byte: i64) {
        if self.entries.len() < MOST_LOCKED {
            self.locks.lock(byte);
        }
    }
}

impl Drop for SharedFolders {
    fn drop(&mut self) {
        for entry in self.leftovers() {
            let Some(made) = identity(&entry) else { continue };
            let _ = self.made.add_to_list(&entry, made);
            // Of two tests that end at once, at least one must find that it is the last.
            self.lock(name_of(&entry));
            self.locks.unlock(made);
            if !self.locks.is_held_by_another(made) {
                self.made.remove(&entry, made);
            }
            self.locks.unlock(name_of(&entry));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn make(folder: &mut SharedFolders, file: &Path) {
        assert!(folder.is_free_for_tests(file));
        folder.claim(file);
        let is_new = !file.exists();
        fs::write(file, "made").unwrap();
        if is_new {
            folder.note_made(file);
        }
        folder.settle(file, true);
    }

    #[test]
    fn the_last_test_to_use_a_name_removes_it() {
        let temp = tempfile::tempdir().unwrap();
        let [mut first, mut second] =
            [(); 2].map(|()| SharedFolders::new(vec![temp.path().into()]));
        let file = temp.path().join("plan");
        make(&mut first, &file);
        make(&mut second, &file);
        drop(first);
        assert!(file.exists());
        drop(second);
        assert!(!file.exists());
    }

    #[test]
    fn what_a_real_program_makes_just_before_the_test_is_real() {
        let temp = tempfile::tempdir().unwrap();
        let mut folder = SharedFolders::new(vec![temp.path().into()]);
        let (real, inner) = (temp.path().join("spool"), temp.path().join("spool/job"));
        assert!(folder.is_free_for_tests(&inner));
        fs::create_dir(&real).unwrap();
        folder.claim(&inner);
        folder.settle(&inner, true);
        drop(folder);
        assert!(real.exists());
    }

    #[test]
    fn a_file_that_replaces_a_tests_own_is_real() {
        let temp = tempfile::tempdir().unwrap();
        let mut folder = SharedFolders::new(vec![temp.path().into()]);
        let (file, real) = (temp.path().join("app.db"), temp.path().join("real"));
        make(&mut folder, &file);
        assert!(folder.is_free_for_tests(&temp.path().join("app.db-wal")));
        fs::write(&real, "real").and_then(|()| fs::rename(&real, &file)).unwrap();
        assert!(!folder.is_free_for_tests(&file));
        assert!(!folder.is_free_for_tests(&temp.path().join("app.db-wal")));
        drop(folder);
        assert_eq!(fs::read(file).unwrap(), b"real");
    }
}
