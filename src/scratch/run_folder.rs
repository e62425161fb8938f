//! The private temp folder that holds everything one supervisor makes.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, io};

use super::area::link;
use super::remove_tree;
use crate::config::PROPTEST_FOLDER;
use crate::lock;
use crate::printable::shown;
use crate::secret::is_made_of_words;

pub(crate) const SEALED_HOME: &str = "sealed-home";
const PREFIX: &str = "dry-test-";

/// Its name ends in six random characters. If those make a word by chance, an `entry` that is an
/// area's number still gives it away.
pub(crate) fn is_run_folder(name: &str, entry: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|rest| {
        rest.len() == 6 && (!is_made_of_words(rest) || entry.parse::<u32>().is_ok())
    })
}

/// It has no `Drop`, since forks hold copies of it.
pub(crate) struct RunFolder {
    pub path: PathBuf,
    areas: AtomicU32,
    linked: Mutex<Vec<String>>,
}

impl RunFolder {
    pub fn create() -> io::Result<Self> {
        let temp = env::temp_dir();
        let made = temp.canonicalize().and_then(usable).and_then(|it| private_folder(PREFIX, &it));
        let explain = |error| format!("cannot make a scratch folder in {}: {error}", shown(&temp));
        let path = made.map_err(explain).map_err(io::Error::other)?.keep();
        Ok(Self { path, areas: AtomicU32::new(0), linked: Mutex::default() })
    }

    pub fn next_area(&self) -> PathBuf {
        self.path.join((self.areas.fetch_add(1, Ordering::Relaxed) + 1).to_string())
    }

    /// The home and temp folder of the sealed process.
    pub fn make_sealed_folders(&self) -> io::Result<[PathBuf; 2]> {
        let folders = [SEALED_HOME, "sealed-tmp"].map(|name| self.path.join(name));
        folders.iter().try_for_each(fs::create_dir).map(|()| folders)
    }

    pub fn snapshots(&self) -> PathBuf {
        self.path.join("audit-snapshots")
    }

    /// proptest looks for a test's source in the folders above the working one, and saves its
    /// regressions relative to what it finds. Links up here lead it to the project.
    pub fn link_source(&self, project: &Path, source: &str) {
        let Some((top, _)) =
            source.split_once(std::path::is_separator).filter(|(top, _)| !top.is_empty())
        else {
            return;
        };
        let mut linked = lock(&self.linked);
        for name in [top, PROPTEST_FOLDER] {
            if !linked.iter().any(|known| known == name) {
                linked.push(name.to_owned());
                // Without it, proptest says itself that it saves nothing.
                let _ = link(&project.join(name), &self.path.join(name));
            }
        }
    }

    pub fn remove(&self) {
        // A thread may still be tidying an area.
        let _ = (0..5).find(|_| remove_tree(&self.path).is_ok());
    }
}

/// A new folder that only this user can enter.
pub(crate) fn private_folder(prefix: &str, parent: &Path) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(prefix).tempdir_in(parent)
}

/// Stub programs are found through `PATH`, and tests are told their folders as text.
fn usable(temp: PathBuf) -> io::Result<PathBuf> {
    let fault = match temp.to_str() {
        None => "is not UTF-8",
        Some(text) if cfg!(unix) && text.contains(':') => "holds a `:`, which PATH cannot",
        Some(text) if text.contains('\n') => "holds a line break",
        Some(_) => return Ok(temp),
    };
    Err(io::Error::other(format!("the path {temp:?} {fault}; set TMPDIR to another folder")))
}
