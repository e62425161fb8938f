//! Scratch areas, and starting and reaping processes.

mod area;
mod body;
mod changes;
mod ending;
mod fixture;
#[cfg(target_os = "linux")]
pub(crate) mod fork;
mod run_folder;
mod walk;

pub(crate) use area::Area;
pub(crate) use body::{GIVEN, Given, PreparedBody};
pub(crate) use changes::{Baseline, Witnesses};
pub(crate) use ending::awaiting_supervisor;
pub(crate) use fixture::{Bring, copy_tree};
pub(crate) use run_folder::RunFolder;
#[cfg(target_os = "linux")]
pub(crate) use run_folder::SEALED_HOME;
pub(crate) use walk::remove_tree;

/// How long a process or a busy thread may outlive the body. git detaches one briefly.
pub(crate) const GRACE: std::time::Duration = std::time::Duration::from_millis(500);
