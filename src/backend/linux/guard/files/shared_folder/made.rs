//! The files that tests have made in the shared folders. Clean-up removes these and no others.
//!
//! A test that ends before another which uses the same entry leaves its list in a file.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::identity::identity_at;
use crate::scratch::remove_selected;

pub(super) struct Made {
    /// Where the lists are kept.
    folder: PathBuf,
    /// For each entry of a shared folder, the identities of what this test has made at or below it.
    files: HashMap<PathBuf, HashSet<i64>>,
}

impl Made {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, files: HashMap::new() }
    }

    pub fn insert(&mut self, entry: &Path, path: &Path, file: &Metadata) {
        self.files.entry(entry.to_owned()).or_default().insert(identity_at(path, file));
    }

    pub fn contains(&self, entry: &Path, path: &Path, file: &Metadata) -> bool {
        self.files.get(entry).is_some_and(|made| made.contains(&identity_at(path, file)))
    }

    /// `id` is the entry's own identity, here and below.
    fn list_path(&self, id: i64) -> PathBuf {
        self.folder.join(format!("dry-test-made-{id}"))
    }

    pub fn add_to_list(&self, entry: &Path, id: i64) -> io::Result<()> {
        let Some(made) = self.files.get(entry) else { return Ok(()) };
        let mut options = File::options();
        options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let bytes: Vec<_> = made.iter().flat_map(|one| one.to_le_bytes()).collect();
        options.open(self.list_path(id))?.write_all(&bytes)
    }

    pub fn remove_list(&self, id: i64) {
        let _ = fs::remove_file(self.list_path(id));
    }

    /// Removes what this test or an earlier one has made there. A folder that holds more stays.
    pub fn remove(&mut self, entry: &Path, id: i64) {
        let mut made = self.files.remove(entry).unwrap_or_default();
        let listed = fs::read(self.list_path(id)).unwrap_or_default();
        made.extend(listed.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        remove_selected(entry, &|path, file| made.contains(&identity_at(path, file)));
        self.remove_list(id);
    }
}
