//! Real data, compared with itself.
//!
//! The sources in `dry-test.toml` are audited around every run. [`Snapshot`] is the same check for
//! a test to assert on:
//!
//! ```
//! use dry_test::audit::{Edit, Snapshot};
//!
//! let outbox = tempfile::tempdir()?;
//! let snapshot = Snapshot::folder(&outbox)?;
//! std::fs::write(outbox.path().join("1.eml"), "Subject: Hello")?;
//!
//! let diff = snapshot.diff()?;
//! let [mail] = diff.rows("files") else { panic!("{diff}") };
//! assert_eq!((mail.edit, mail.after("path")), (Edit::Added, Some(&"1.eml".into())));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(any(feature = "sqlite", feature = "__servers"))]
mod align;
#[cfg(any(feature = "sqlite", feature = "__servers"))]
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod catalog;
mod cell;
mod error;
mod excerpt;
pub(crate) mod file_comparison;
mod folder;
mod lock;
#[cfg(feature = "mysql")]
pub(crate) mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod recording;
#[cfg(feature = "redis")]
mod redis;
mod rows;
mod run;
mod snapshot;
mod spool;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod sqlite_file;
mod tally;
#[cfg(test)]
mod tests;

pub(crate) use error::Result;
pub use error::{Error, ErrorKind};
pub(crate) use lock::Lock;
#[cfg(feature = "postgres")]
pub(crate) use postgres::{WrittenTable, connect as connect_postgres};
use recording::{Context, Recording};
pub(crate) use rows::Detail;
pub(crate) use run::{Audit, Options};
pub use snapshot::Snapshot;
pub(crate) use snapshot::{stage, try_login, url_of};

pub use crate::model::audit::{
    ColumnChange, Diff, Edit, Extent, Real, RowChange, SchemaChange, TableDiff, Value,
};
