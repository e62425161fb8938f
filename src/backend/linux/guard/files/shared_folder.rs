//! The names that a test makes in a folder that the whole machine shares, such as `/tmp`.
//!
//! An entry that a test made is its own, and goes when the test ends. Tests that run at once may
//! use one name, also from different processes. So each locks a byte of the folder that stands for
//! the entry, and the last to leave removes it. A real program may have put files below it too, so
//! each test leaves a list of what it made there, and nothing else is removed.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::config::paths::{SHARED_MEMORY, machine_temp, within};
use crate::scratch::{remove_selected, walk};
use crate::sys::RangeLocks;

/// The kernel keeps locks in a list, so entries past this many are not shared with other tests.
const MOST_LOCKED: usize = 1_000;

pub(crate) struct SharedFolders {
    /// The locks for all of them are taken on the first.
    folders: Vec<PathBuf>,
    locks: OnceCell<Option<RangeLocks>>,
    entries: HashMap<PathBuf, Claim>,
    /// For each entry, the [`identity`] of all that the test made below it.
    contents: HashMap<PathBuf, HashSet<i64>>,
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
        Self { folders, locks: OnceCell::new(), entries: HashMap::new(), contents: HashMap::new() }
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
        self.lock(name_byte(&entry));
        // A real program may have taken the name since it was found to be free.
        let made = identity(&entry).filter(|_| self.is_claimed(&entry));
        let claim = made.map_or(Claim::Pending, Claim::Made);
        self.set_claim(entry, Some(claim));
    }

    /// A new entry is the test's only if its call `may_have_made` that very entry, or a test holds it.
    pub fn settle(&mut self, path: &Path, may_have_made: bool) {
        let Some(entry) = self.entry_of(path) else { return };
        let (name, before) = (name_byte(&entry), self.entries.get(&entry).copied());
        let claim = identity(&entry).map(Claim::Made);
        let is_tests = claim == before
            || (may_have_made && path == entry)
            || matches!(claim, Some(Claim::Made(made)) if self.is_locked_by_another(made));
        self.set_claim(entry, claim.filter(|_| is_tests));
        self.unlock(name);
    }

    /// The test has made `path`, or has moved it here with all that it holds.
    pub fn note_made(&mut self, path: &Path) {
        let Some(entry) = self.entry_of(path) else { return };
        let mut made = Vec::new();
        let _ = walk(path, &mut |inner, _| made.extend(identity(inner).filter(|_| inner != entry)));
        // A socket is not there yet, since the caller binds it.
        made.extend((path != entry && made.is_empty()).then(|| name_byte(path)));
        if !made.is_empty() {
            self.contents.entry(entry).or_default().extend(made);
        }
    }

    /// Where tests list what they made below the entry with this identity.
    fn list_path(&self, made: i64) -> PathBuf {
        self.folders[0].join(format!("dry-test-made-{made}"))
    }

    fn add_to_list(&self, made: i64, contents: &HashSet<i64>) -> io::Result<()> {
        let mut options = File::options();
        options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let bytes: Vec<_> = contents.iter().flat_map(|one| one.to_le_bytes()).collect();
        options.open(self.list_path(made))?.write_all(&bytes)
    }

    /// Removes the entry, but for what neither the list nor `contents` names.
    fn remove(&self, entry: &Path, made: i64, mut contents: HashSet<i64>) {
        let listed = fs::read(self.list_path(made)).unwrap_or_default();
        contents.extend(listed.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        remove_selected(entry, &|path, file| {
            identity(path).is_some_and(|it| it == made || contents.contains(&it))
                || (file.file_type().is_socket() && contents.contains(&name_byte(path)))
        });
        let _ = fs::remove_file(self.list_path(made));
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
            self.unlock(gone);
            let _ = fs::remove_file(self.list_path(gone));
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
        let is_busy = || self.is_locked_by_another(name_byte(entry));
        let is_held = || identity(entry).is_some_and(|made| self.is_locked_by_another(made));
        self.holds(entry) || is_busy() || is_held() || is_busy()
    }

    /// What SQLite keeps beside a real database is part of that database.
    fn is_real_journal(&self, entry: &Path) -> bool {
        let name = entry.to_string_lossy();
        let database = ["-journal", "-wal", "-shm"].iter().find_map(|end| name.strip_suffix(end));
        database.map(Path::new).is_some_and(|file| file.is_file() && !self.is_claimed(file))
    }

    /// Without locks, other tests' entries look real, which is the safe mistake.
    fn locks(&self) -> Option<&RangeLocks> {
        self.locks.get_or_init(|| File::open(&self.folders[0]).map(RangeLocks).ok()).as_ref()
    }

    fn lock(&self, byte: i64) {
        if let Some(locks) = self.locks().filter(|_| self.entries.len() < MOST_LOCKED) {
            let _ = locks.lock(byte);
        }
    }

    fn unlock(&self, byte: i64) {
        let _ = self.locks().map(|locks| locks.unlock(byte));
    }

    fn is_locked_by_another(&self, byte: i64) -> bool {
        self.locks().is_some_and(|locks| locks.is_locked_by_another(byte))
    }
}

impl Drop for SharedFolders {
    fn drop(&mut self) {
        for entry in self.leftovers() {
            let Some(made) = identity(&entry) else { continue };
            let contents = self.contents.remove(&entry).unwrap_or_default();
            if !contents.is_empty() {
                let _ = self.add_to_list(made, &contents);
            }
            // Of two tests that end at once, at least one must find that it is the last.
            self.lock(name_byte(&entry));
            self.unlock(made);
            if !self.is_locked_by_another(made) {
                self.remove(&entry, made, contents);
            }
            self.unlock(name_byte(&entry));
        }
    }
}

/// A number for the file that is there now. Inodes alone are soon used again.
fn identity(entry: &Path) -> Option<i64> {
    let file = entry.symlink_metadata().ok()?;
    let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let created = created.unwrap_or_default().as_nanos().to_le_bytes();
    Some(byte_for(
        &[entry.as_os_str().as_encoded_bytes(), &file.ino().to_le_bytes(), &created].concat(),
    ))
}

fn name_byte(entry: &Path) -> i64 {
    byte_for(entry.as_os_str().as_encoded_bytes())
}

fn byte_for(key: &[u8]) -> i64 {
    (u64::from_le_bytes(blake3::hash(key).as_bytes().as_chunks().0[0]) >> 2) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make(folder: &mut SharedFolders, file: &Path) {
        assert!(folder.is_free_for_tests(file));
        folder.claim(file);
        fs::write(file, "made").unwrap();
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
