//! Says what may happen to a resolved path. Nothing here acts on the answer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Destinations;
use crate::config::paths::{last_name, machine_temp, within, within_any};
use crate::config::{AllowWrite, Folder, Granted, Part, Places, Tooling, belongs_to, switched_off};
use crate::scratch::SEALED_HOME;

/// Writing to these changes nothing.
pub(super) const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

pub(crate) struct Policy {
    pub places: Arc<Places>,
    pub tooling: Arc<Tooling>,
    pub granted: Granted,
    pub destinations: Destinations,
    /// Holds every scratch area of this run.
    pub run_folder: PathBuf,
    /// The audit's snapshots of real data.
    pub snapshots: PathBuf,
    pub scope: Scope,
}

pub(crate) enum Scope {
    Sealed {
        audited: Vec<PathBuf>,
    },
    /// `folders` is in the order of [`Folder::ALL`].
    Guarded {
        folders: [PathBuf; 3],
        allow_write: Arc<AllowWrite>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Read {
    Allow,
    /// It is private, and a grant opens it.
    Granted,
    /// It seems to be missing, and nothing is recorded.
    Hide,
    Refuse {
        is_credential: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Allow,
    /// A `write` grant opens it.
    Granted,
    /// Allowed and noted. If it `counts`, it fails the test even when it is undone.
    Scratch {
        counts: bool,
    },
    /// The supervisor does it, so that Landlock can keep the rest of that folder closed.
    OnBehalf,
    /// As `OnBehalf`, in a folder that the machine shares, under a name that is the test's own.
    Shared,
    /// Refused, and nothing is recorded.
    Ignore,
    Refuse {
        fails: bool,
    },
}

impl Policy {
    pub(super) fn is_sealed(&self) -> bool {
        matches!(self.scope, Scope::Sealed { .. })
    }

    pub(super) fn scratch_home(&self) -> PathBuf {
        match &self.scope {
            Scope::Guarded { folders, .. } => folders[Folder::Home as usize].clone(),
            Scope::Sealed { .. } => self.run_folder.join(SEALED_HOME),
        }
    }

    /// The scratch folder that holds `path`, and that folder's own path.
    pub(super) fn scratch_folder(&self, path: &Path) -> Option<(Folder, &Path)> {
        let Scope::Guarded { folders, .. } = &self.scope else { return None };
        let index = folders.iter().position(|folder| within(path, folder))?;
        Some((Folder::ALL[index], &folders[index]))
    }

    /// Whether only tests can have put something at `path`.
    pub(super) fn is_test_ground(&self, path: &Path) -> bool {
        (within(path, &self.run_folder) && !within(path, &self.snapshots))
            || within_any(path, &self.tooling.target_temp)
    }

    /// For a path that exists. `asked_for_credential` says that a link with such a name led here.
    pub(super) fn read(&self, path: &Path, asked_for_credential: bool) -> Read {
        if self.is_test_ground(path) {
            return Read::Allow;
        }
        let is_credential = asked_for_credential || self.places.credentials.contain(path);
        let is_private = is_credential
            || within(path, &self.snapshots)
            || (self.places.is_in_real_home(path) && !self.places.is_installed(path));
        if !is_private
            || switched_off(Part::Reads)
            || (path.is_dir()
                && (self.places.leads_to_project(path) || self.is_innocent_folder(path)))
        {
            Read::Allow
        } else if self.granted.may_read(path) {
            Read::Granted
        } else if self.places.is_harmless_probe(path) {
            Read::Hide
        } else {
            Read::Refuse { is_credential }
        }
    }

    /// A virtual environment may be called `.env`.
    fn is_innocent_folder(&self, path: &Path) -> bool {
        !within_any(path, &self.places.credentials.places)
            && !within(path, &self.snapshots)
            && !self.places.is_in_real_home(path)
    }

    /// `moves_contents` says that whatever lies below `path` would change too.
    pub(super) fn change(&self, path: &Path, is_folder: bool, moves_contents: bool) -> Change {
        if let Some((folder, _)) = self.scratch_folder(path) {
            let counts = folder != Folder::Temp && !self.allows_write(path, is_folder);
            return Change::Scratch { counts };
        }
        if self.granted.may_write(path) {
            return Change::Granted;
        }
        if switched_off(Part::Writes) {
            return Change::Allow;
        }
        match &self.scope {
            Scope::Sealed { .. } if self.is_test_ground(path) => Change::Allow,
            Scope::Sealed { audited } => {
                if audited.iter().any(|source| {
                    belongs_to(path, source) || (moves_contents && within(source, path))
                }) {
                    Change::Refuse { fails: true }
                } else if within(path, &self.snapshots)
                    || (path.is_file() && self.places.credentials.contain(path))
                    || (self.places.is_in_real_home(path) && !self.tooling.owns(path, is_folder))
                {
                    Change::Refuse { fails: false }
                } else {
                    Change::Allow
                }
            }
            Scope::Guarded { .. } if within_any(path, &self.tooling.target_temp) => Change::Allow,
            Scope::Guarded { .. } if self.tooling.owns(path, is_folder) => Change::OnBehalf,
            Scope::Guarded { .. } if is_optional_cache(path) => Change::Ignore,
            Scope::Guarded { .. } => Change::Refuse { fails: true },
        }
    }

    /// Whether nobody would miss what is at `path`: temp files, build output and tools' own files.
    pub(super) fn is_disposable(&self, path: &Path, is_folder: bool) -> bool {
        within(path, &self.run_folder)
            || self.places.is_temporary(path)
            || ["/dev", "/proc", "/sys"].iter().any(|folder| within(path, Path::new(folder)))
            || self.tooling.owns(path, is_folder)
            || is_optional_cache(path)
            // Python's coverage replaces it on every run.
            || last_name(path) == b".coverage"
    }

    /// Whether `allow_write` covers it.
    pub(super) fn allows_write(&self, path: &Path, is_folder: bool) -> bool {
        let Scope::Guarded { allow_write, .. } = &self.scope else { return false };
        let Some((folder, root)) = self.scratch_folder(path) else { return false };
        let inner = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
        allow_write.covers(folder, &inner)
            || (is_folder && allow_write.leads_through(folder, &inner))
    }
}

pub(super) fn is_harmless_device(path: &Path) -> bool {
    within(path, Path::new("/dev")) && DEVICES.iter().any(|device| within(path, Path::new(device)))
}

/// Runtimes and system libraries write these unasked, and carry on if they cannot: Python's
/// bytecode, pytest's cache, a JVM's counters, libuuid's clock and fontconfig's index.
fn is_optional_cache(path: &Path) -> bool {
    let is_pytests = |part: &Path| {
        last_name(part) == b".pytest_cache" || last_name(part).starts_with(b"pytest-cache-files-")
    };
    path.ancestors().any(is_pytests)
        || path.ancestors().take(2).any(|part| {
            last_name(part) == b"__pycache__"
                || (last_name(part).starts_with(b"hsperfdata_")
                    && part.parent() == Some(machine_temp()))
                || part.ends_with("var/lib/libuuid")
                || part.ends_with("var/cache/fontconfig")
        })
}
