//! Copies a package's files into a workspace, or a workspace to where it is kept.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::{FileType, WalkDir};

use super::area::link;
use super::run_folder::{SEALED_HOME, is_run_folder};

/// What the copy gets of one file or link.
pub(crate) enum Bring {
    Copy,
    /// A file with this text instead.
    Text(String),
    Nothing,
}

/// It is told each file, and whether that is a link.
type Choose<'a> = &'a mut dyn FnMut(&Path, bool) -> io::Result<Bring>;

/// Copies trees into one folder, with modes and files' times. Links stay links, and pipes, sockets,
/// build folders and dry-test's own folders are left out.
pub(crate) struct Copier<'a> {
    to: &'a Path,
    left_out: Vec<PathBuf>,
    /// They are set last, since a folder may be read-only.
    modes: BTreeMap<PathBuf, fs::Permissions>,
}

impl<'a> Copier<'a> {
    /// `left_out` adds folders that nothing marks.
    pub fn new(to: &'a Path, left_out: Vec<PathBuf>) -> Self {
        Self { to, left_out, modes: BTreeMap::new() }
    }

    /// Copies `from` to the relative path `place`. Folders merge. Otherwise what is there stays, so
    /// nothing is ever written through a link. A folder that is left out arrives empty if it is `from`.
    pub fn copy(&mut self, from: &Path, place: &Path, choose: Choose) -> io::Result<()> {
        let mut top = self.to.to_owned();
        for name in place {
            if !make_folder(&top)? {
                return Ok(());
            }
            top.push(name);
        }
        let mut entries = WalkDir::new(from).follow_root_links(false).into_iter();
        while let Some(entry) = entries.next().transpose()? {
            let (source, kind) = (entry.path(), entry.file_type());
            let inner = source.strip_prefix(from).map_err(io::Error::other)?;
            let copy = if entry.depth() == 0 { top.clone() } else { top.join(inner) };
            let is_left_out = !kind.is_file() && self.leaves_out(source);
            if kind.is_dir() {
                let is_made = (!is_left_out || entry.depth() == 0) && make_folder(&copy)?;
                if is_made && copy != self.to {
                    self.modes.entry(copy).or_insert(source.metadata()?.permissions());
                }
                if !is_made || is_left_out {
                    entries.skip_current_dir();
                }
            } else if !is_left_out && copy.symlink_metadata().is_err() {
                copy_entry(source, kind, &copy, choose(source, kind.is_symlink())?)?;
            }
        }
        Ok(())
    }

    /// The destination may lie inside the source, as when that is the temp folder.
    fn leaves_out(&self, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_of_a_run = is_run_folder(&name, "1")
            && ["1", SEALED_HOME].iter().any(|entry| folder.join(entry).exists());
        folder == self.to
            || self.left_out.iter().any(|it| it == folder)
            || is_of_a_run
            || is_build_folder(folder)
    }

    pub fn finish(self) -> io::Result<()> {
        self.modes
            .into_iter()
            .rev()
            .try_for_each(|(folder, mode)| fs::set_permissions(folder, mode))
    }
}

/// Copies what the folder `from` holds into the folder `to`.
pub(crate) fn copy_tree(from: &Path, to: &Path, choose: Choose) -> io::Result<()> {
    let mut copier = Copier::new(to, Vec::new());
    copier.copy(from, Path::new(""), choose).and_then(|()| copier.finish())
}

/// Whether cargo builds there, whatever it is called.
pub(crate) fn is_build_folder(folder: &Path) -> bool {
    let tag = folder.join("CACHEDIR.TAG");
    (folder.ends_with("target") && folder.with_file_name("Cargo.toml").exists())
        || folder.join(".rustc_info.json").exists()
        || (tag.is_file()
            && fs::read_to_string(tag).is_ok_and(|it| it.contains("created by cargo")))
}

/// Says whether there is a folder now, and not a file or a link.
fn make_folder(path: &Path) -> io::Result<bool> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Ok(path.symlink_metadata()?.is_dir())
        }
        made => made.map(|()| true),
    }
}

fn copy_entry(source: &Path, kind: FileType, copy: &Path, bring: Bring) -> io::Result<()> {
    match bring {
        Bring::Text(text) => fs::write(copy, text).and_then(|()| copy_time(source, copy)),
        Bring::Copy if kind.is_symlink() => link(&fs::read_link(source)?, copy),
        Bring::Copy if kind.is_file() => {
            // fs_extra's copy of a whole folder would follow links, block on pipes, and lose modes.
            fs_extra::file::copy(source, copy, &fs_extra::file::CopyOptions::new())
                .map_err(|error| io::Error::other(format!("{}: {error}", source.display())))?;
            // With the old time, any later write to the copy shows as a change.
            copy_time(source, copy)
        }
        Bring::Copy | Bring::Nothing => Ok(()),
    }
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
