//! One scratch area: a workspace, a home and a temp folder.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use super::remove_tree;
use crate::config::Folder;
use crate::wire::STUBS_FOLDER;

/// An area serves one test after another. Only folders that were found untouched are used again.
#[derive(Clone)]
pub(crate) struct Area {
    pub root: PathBuf,
    /// In the order of [`Folder::ALL`].
    pub folders: [PathBuf; 3],
    /// The folder of the stub programs, which comes first on `PATH`.
    pub stubs: PathBuf,
}

impl Area {
    pub fn create(root: PathBuf, executable: &Path) -> io::Result<Self> {
        let area = Self {
            folders: Folder::ALL.map(|folder| root.join(folder.name())),
            stubs: root.join(STUBS_FOLDER),
            root,
        };
        fs::create_dir(&area.root)?;
        area.folders.iter().try_for_each(|folder| make_empty(folder))?;
        area.make_stubs(executable)?;
        Ok(area)
    }

    pub fn folder(&self, folder: Folder) -> &Path {
        &self.folders[folder as usize]
    }

    fn make_stubs(&self, executable: &Path) -> io::Result<()> {
        fs::create_dir(&self.stubs)?;
        self.add_stub("sendmail", executable)
    }

    pub fn add_stub(&self, name: &str, executable: &Path) -> io::Result<()> {
        match link(executable, &self.stubs.join(format!("{name}{}", env::consts::EXE_SUFFIX))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        }
    }

    pub fn reset_stubs(&self, executable: &Path) -> io::Result<()> {
        remove_tree(&self.stubs)?;
        self.make_stubs(executable)
    }
}

/// Its time is set back, so that any change shows even on a file system with a coarse clock.
pub(super) fn make_empty(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    if cfg!(unix) {
        fs::File::open(folder)?.set_modified(SystemTime::now() - Duration::from_secs(2))?;
    }
    Ok(())
}

#[cfg(unix)]
pub(crate) fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Windows lets only privileged users make symbolic links.
#[cfg(not(unix))]
pub(crate) fn link(original: &Path, link: &Path) -> io::Result<()> {
    fs::hard_link(original, link).or_else(|_| fs::copy(original, link).map(drop))
}
