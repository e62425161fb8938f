//! Walking and removing folders that a test may have locked.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

/// Visits `root` and all below it, each folder before its entries. Links are not followed.
pub(crate) fn walk(root: &Path, visit: &mut dyn FnMut(&Path, &Metadata)) -> io::Result<()> {
    let mut unlocked = Vec::new();
    let walked = walk_unlocking(root, visit, &mut unlocked);
    lock_again(unlocked).and(walked)
}

fn lock_again(unlocked: Vec<(PathBuf, Metadata)>) -> io::Result<()> {
    for (folder, metadata) in unlocked.into_iter().rev() {
        unless_missing(fs::set_permissions(folder, metadata.permissions()))?;
    }
    Ok(())
}

fn walk_unlocking(
    root: &Path,
    visit: &mut dyn FnMut(&Path, &Metadata),
    unlocked: &mut Vec<(PathBuf, Metadata)>,
) -> io::Result<()> {
    let Some(metadata) = unless_missing(root.symlink_metadata())? else { return Ok(()) };
    visit(root, &metadata);
    let mut folders =
        if metadata.is_dir() { vec![(root.to_owned(), metadata)] } else { Vec::new() };
    while let Some((folder, metadata)) = folders.pop() {
        if unlock(&folder, &metadata)? {
            unlocked.push((folder.clone(), metadata));
        }
        for entry in unless_missing(fs::read_dir(&folder))?.into_iter().flatten() {
            let entry = entry?;
            let Some(metadata) = unless_missing(entry.metadata())? else { continue };
            let path = entry.path();
            visit(&path, &metadata);
            if metadata.is_dir() {
                folders.push((path, metadata));
            }
        }
    }
    Ok(())
}

/// An entry may vanish during the walk, because a capture walks while the test is still running.
fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Says whether the folder's mode had to be changed.
#[cfg(unix)]
fn unlock(folder: &Path, metadata: &Metadata) -> io::Result<bool> {
    use std::os::unix::fs::PermissionsExt;
    let is_locked = metadata.permissions().mode() & 0o700 != 0o700;
    if is_locked {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    }
    Ok(is_locked)
}

#[cfg(not(unix))]
fn unlock(_: &Path, _: &Metadata) -> io::Result<bool> {
    Ok(false)
}

/// Removes whatever is at `path`, whatever its modes.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let remove = || unless_missing(fs::remove_dir_all(path)).map(drop);
    remove().or_else(|error| match error.kind() {
        io::ErrorKind::NotADirectory => fs::remove_file(path),
        _ => walk_unlocking(path, &mut |_, _| {}, &mut Vec::new()).and_then(|()| remove()),
    })
}

/// Removes what `selects` picks at or below `root`. A folder that holds anything else stays.
pub(crate) fn remove_selected(root: &Path, selects: &dyn Fn(&Path, &Metadata) -> bool) {
    let (mut selected, mut unlocked) = (Vec::new(), Vec::new());
    let mut visit = |path: &Path, file: &Metadata| {
        selected.extend(selects(path, file).then(|| (path.to_owned(), file.is_dir())));
    };
    let _ = walk_unlocking(root, &mut visit, &mut unlocked);
    for (path, is_folder) in selected.into_iter().rev() {
        let _ = if is_folder { fs::remove_dir(path) } else { fs::remove_file(path) };
    }
    let _ = lock_again(unlocked);
}
