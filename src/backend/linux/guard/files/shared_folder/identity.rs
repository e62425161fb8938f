//! Numbers that stand for names and files, and are the same in every process.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

/// For the file that is there now.
pub(super) fn identity(path: &Path) -> Option<i64> {
    Some(identity_at(path, &path.symlink_metadata().ok()?))
}

/// For this file under this name. Inodes alone are soon used again.
pub(super) fn identity_at(path: &Path, file: &Metadata) -> i64 {
    let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let created = created.unwrap_or_default().as_nanos().to_le_bytes();
    number_for(&[path.as_os_str().as_encoded_bytes(), &file.ino().to_le_bytes(), &created].concat())
}

/// For the name, whatever has it.
pub(super) fn name_of(path: &Path) -> i64 {
    number_for(path.as_os_str().as_encoded_bytes())
}

/// It is small enough to be the offset of a lock.
fn number_for(key: &[u8]) -> i64 {
    (u64::from_le_bytes(blake3::hash(key).as_bytes().as_chunks().0[0]) >> 2) as i64
}
