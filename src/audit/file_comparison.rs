//! Compares two SQLite files that nothing writes to any more.

use std::path::Path;

use super::error::{Error, ErrorKind, Result};
use super::rows::Detail;
use crate::model::audit::Diff;

pub(crate) struct Comparison {
    pub diff: Diff,
    /// The tables of the earlier copy, each with the pages that held its rows.
    pub tables: Vec<(String, Vec<u32>)>,
}

/// `store` is a folder for temporary files.
#[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
pub(crate) fn compare(old: &Path, new: &Path, store: &Path, detail: Detail) -> Result<Comparison> {
    #[cfg(feature = "sqlite")]
    return super::sqlite::compare_files(old, new, store, detail)
        .map(|(diff, tables)| Comparison { diff, tables });
    #[cfg(not(feature = "sqlite"))]
    Err(feature_is_off())
}

pub(crate) fn feature_is_off() -> Error {
    Error::new(
        ErrorKind::Configuration,
        "to see its rows, turn on dry-test's cargo feature `sqlite`",
    )
}
