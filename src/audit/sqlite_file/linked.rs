//! The steps of a copy that need SQLite itself.

use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::bytes::uses_wal;
use super::{JOURNAL, Locking, Original, PATIENCE, WAL, beside, remove_if_present};
use crate::audit::error::Result;

/// A read transaction. `None` where SQLite could begin one only by writing.
pub(super) fn read_lock(original: &Original, locking: Locking) -> Result<Option<Connection>> {
    let spares_log = locking == Locking::SparingLog || !beside(&original.path, WAL).exists();
    if matches!(locking, Locking::Held | Locking::Never)
        || (uses_wal(original.file())? && spares_log)
    {
        return Ok(None);
    }
    let connection = open_read_only(&original.path, "readonly_shm=1")?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // In later versions of rusqlite, `busy_timeout` does not link with a SQLite before 3.44.
    connection.pragma_update(None, "busy_timeout", PATIENCE.as_millis() as i64)?;
    match connection.execute_batch("BEGIN; PRAGMA schema_version") {
        Ok(()) => Ok(Some(connection)),
        // A crash left a journal to roll back, or a log without its index.
        Err(error)
            if matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen)
            ) =>
        {
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

/// Has SQLite recover the copy, as it would after a crash.
pub(super) fn fold_in_logs(copy: &Path) -> Result<()> {
    if [WAL, JOURNAL].iter().any(|log| beside(copy, log).exists()) {
        let connection = Connection::open(copy)?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA wal_checkpoint(TRUNCATE)")?;
        connection.close().map_err(|(_, error)| error)?;
        remove_if_present(&beside(copy, JOURNAL))?;
    }
    Ok(())
}

pub(in crate::audit) fn open_read_only(
    path: &Path,
    parameters: &str,
) -> rusqlite::Result<Connection> {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags(format!("file:{path}?{parameters}"), flags)
}
