//! Scratch areas: making them, filling them with fixtures, and finding what has changed in them.

mod area;
mod baseline;
mod changes;
mod copy;
mod fixture;
mod run_folder;
mod stat;
mod walk;

pub(crate) use area::{Area, link};
pub(crate) use baseline::Baseline;
pub(crate) use changes::Witnesses;
pub(crate) use copy::{Bring, copy_tree, is_build_folder};
pub(crate) use fixture::Fixture;
pub(crate) use run_folder::{RunFolder, SEALED_HOME, is_run_folder, private_folder};
pub(crate) use walk::{remove_selected, remove_tree, walk};
