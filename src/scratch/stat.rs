//! Tells by its metadata whether an entry has changed.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

/// The parts of an entry's metadata that are compared.
#[derive(Clone, Copy)]
pub(super) struct Stat {
    pub is_folder: bool,
    /// Inode, mode and owner, where the platform has them.
    identity: (u64, [u32; 3]),
    length: u64,
    pub modified: Option<SystemTime>,
    changed: (i64, i64),
    /// The comparison that last saw this entry.
    pub seen: u64,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (identity, changed) = {
            use std::os::unix::fs::MetadataExt;
            let identity = (metadata.ino(), [metadata.mode(), metadata.uid(), metadata.gid()]);
            (identity, (metadata.ctime(), metadata.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (identity, changed) = (
            (0, [metadata.permissions().readonly().into(), metadata.is_symlink().into(), 0]),
            (0, 0),
        );
        Self {
            is_folder: metadata.is_dir(),
            identity,
            length: metadata.len(),
            modified: metadata.modified().ok(),
            changed,
            seen: 0,
        }
    }

    /// A folder's own time and size follow its entries, which are compared themselves.
    pub fn differs(&self, now: &Self) -> bool {
        self.is_folder != now.is_folder
            || self.identity != now.identity
            || (!self.is_folder && (self.length != now.length || self.modified != now.modified))
    }

    /// Any change at all moves the change time, which nobody can set. Only Unix has one.
    pub fn is_untouched(&self, now: &Self) -> bool {
        cfg!(unix)
            && !self.differs(now)
            && (self.modified, self.changed) == (now.modified, now.changed)
    }

    /// Whether its next change must get another time, even where times step by two seconds.
    pub fn is_settled(&self, now: SystemTime) -> bool {
        let next_step = Duration::from_secs(self.changed.0.max(0) as u64 + 2);
        now.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|now| now > next_step)
    }
}
