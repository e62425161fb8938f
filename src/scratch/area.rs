//! One scratch area: a workspace, a home and a temp folder.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use super::{Baseline, remove_tree};
use crate::config::Folder;
use crate::wire::STUBS_FOLDER;

/// It serves one test after another. Only folders that were found untouched are used again.
#[derive(Clone)]
pub(crate) struct Area {
    pub root: PathBuf,
    /// In the order of [`Folder::ALL`].
    pub folders: [PathBuf; 3],
    /// First on `PATH`.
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

    /// Makes every folder anew that is not known to be as it was made.
    pub fn reset(&self, baseline: &mut Baseline) -> io::Result<()> {
        for folder in Folder::ALL {
            if !baseline.is_pristine(folder) {
                remove_tree(self.folder(folder))?;
                make_empty(self.folder(folder))?;
                baseline.retake(self, folder, true)?;
            }
        }
        Ok(())
    }
}

/// Dated back, so that any change shows even on a file system with a coarse clock.
fn make_empty(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    if cfg!(unix) {
        fs::File::open(folder)?.set_modified(SystemTime::now() - Duration::from_secs(2))?;
    }
    Ok(())
}

#[cfg(unix)]
pub(super) fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Links need a privilege here.
#[cfg(not(unix))]
pub(super) fn link(original: &Path, link: &Path) -> io::Result<()> {
    fs::hard_link(original, link).or_else(|_| fs::copy(original, link).map(drop))
}
