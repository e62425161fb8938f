//! SQLite: its throwaways, and the effects on every file that a job has used.

mod record;
#[cfg(feature = "sqlite")]
mod template;
mod throwaway;

pub(crate) use throwaway::link_into;
