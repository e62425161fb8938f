//! Closing any descriptor of a file drops every POSIX lock that the process has on it, those of a
//! test's own connection included. So descriptors of databases are not simply closed.

use std::fs::{File, Metadata};
use std::sync::Mutex;

use crate::lock;

static PARKED: Mutex<Parked> = Mutex::new(Parked { idle: Vec::new(), spent: Vec::new(), taken: 0 });

struct Parked {
    /// They stay open, for reuse, until their file is deleted.
    idle: Vec<File>,
    /// They are closed as soon as no database is being read.
    spent: Vec<File>,
    taken: usize,
}

/// Each success must be followed by a [`put`].
pub(super) fn take(
    wanted: &Metadata,
    open: impl FnOnce() -> std::io::Result<File>,
) -> std::io::Result<File> {
    let mut parked = lock(&PARKED);
    let is_wanted = |file: &File| file.metadata().is_ok_and(|own| is_same(&own, wanted));
    let index = parked.idle.iter().position(is_wanted);
    let file = index.map(|index| parked.idle.swap_remove(index)).map_or_else(open, Ok)?;
    parked.taken += 1;
    Ok(file)
}

pub(super) fn put(file: File) {
    let mut parked = lock(&PARKED);
    parked.idle.push(file);
    parked.idle.retain(|file| file.metadata().is_ok_and(|file| is_worth_keeping(&file)));
    parked.taken -= 1;
    if parked.taken == 0 {
        parked.spent.clear();
    }
}

/// Closes a descriptor of the supervisor's, without taking a lock from an audit on another thread.
pub(crate) fn close(file: File) {
    let mut parked = lock(&PARKED);
    match parked.taken {
        0 => drop(file),
        _ => parked.spent.push(file),
    }
}

#[cfg(unix)]
fn is_same(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

#[cfg(unix)]
fn is_worth_keeping(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(file) > 0
}

#[cfg(not(unix))]
fn is_same(_: &Metadata, _: &Metadata) -> bool {
    false
}

#[cfg(not(unix))]
fn is_worth_keeping(_: &Metadata) -> bool {
    false
}
