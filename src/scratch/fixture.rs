//! Copies a fixture into a workspace, or a workspace to where it is kept.

use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

use super::area::link;

/// What the copy gets of one file or link.
pub(crate) enum Bring {
    Copy,
    /// A file with this text instead.
    Text(String),
    Nothing,
}

/// Copies what `from` holds into the folder `to`, with modes and files' times. Links stay links,
/// and pipes and sockets are left out. A single file is copied under its name.
/// `choose` is told each file, and whether it is a link.
pub(crate) fn copy_tree(
    from: &Path,
    to: &Path,
    choose: &mut dyn FnMut(&Path, bool) -> io::Result<Bring>,
) -> io::Result<()> {
    let base = if from.metadata()?.is_dir() { from } else { from.parent().unwrap_or(from) };
    let options = fs_extra::file::CopyOptions::new().overwrite(true);
    let mut folders = Vec::new();
    // The destination may lie inside the source, as when that is the temp folder.
    for entry in WalkDir::new(from).into_iter().filter_entry(|entry| entry.path() != to) {
        let entry = entry?;
        let (source, kind) = (entry.path(), entry.file_type());
        if source == base {
            continue;
        }
        let copy = to.join(source.strip_prefix(base).map_err(io::Error::other)?);
        if kind.is_dir() {
            fs::create_dir(&copy)?;
            folders.push((copy, source.metadata()?.permissions()));
            continue;
        }
        match choose(source, kind.is_symlink())? {
            Bring::Text(text) => fs::write(&copy, text).and_then(|()| copy_time(source, &copy))?,
            Bring::Copy if kind.is_symlink() => link(&fs::read_link(source)?, &copy)?,
            Bring::Copy if kind.is_file() => {
                // fs_extra's copy of a whole folder would follow links, block on pipes, and lose modes.
                fs_extra::file::copy(source, &copy, &options)
                    .map_err(|error| io::Error::other(format!("{}: {error}", source.display())))?;
                // With the old time, any later write to the copy shows as a change.
                copy_time(source, &copy)?;
            }
            Bring::Copy | Bring::Nothing => {}
        }
    }
    folders
        .into_iter()
        .rev()
        .try_for_each(|(folder, permissions)| fs::set_permissions(folder, permissions))
}

#[cfg(unix)]
fn copy_time(source: &Path, copy: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, stat, utimensat};
    let source = stat(source)?;
    let time = Timespec { tv_sec: source.st_mtime as _, tv_nsec: source.st_mtime_nsec as _ };
    Ok(utimensat(
        CWD,
        copy,
        &Timestamps { last_access: time, last_modification: time },
        AtFlags::empty(),
    )?)
}

#[cfg(not(unix))]
fn copy_time(source: &Path, copy: &Path) -> io::Result<()> {
    let mut options = fs::File::options();
    // The right to set attributes, which a read-only file grants too.
    std::os::windows::fs::OpenOptionsExt::access_mode(&mut options, 0x100);
    options.open(copy)?.set_modified(source.metadata()?.modified()?)
}
