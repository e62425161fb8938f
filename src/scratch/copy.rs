//! Copies trees, with modes and files' times. Links stay links, and pipes, sockets, build folders
//! and dry-test's own folders are left out.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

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
pub(crate) type Choose<'a> = &'a mut dyn FnMut(&Path, bool) -> io::Result<Bring>;

/// One entry to be made.
pub(super) enum Entry {
    /// One that only leads to the others has no mode to take.
    Folder(Option<Permissions>),
    Link(PathBuf),
    /// With a `text`, only the time is that of `source`.
    File {
        source: PathBuf,
        metadata: Metadata,
        text: Option<String>,
    },
}

/// Where copies go.
pub(super) struct Destination {
    pub folder: PathBuf,
    /// The folders that are not copied, although nothing marks them.
    pub left_out: Vec<PathBuf>,
}

impl Destination {
    /// Gives `take` each entry of a copy of `from` at the relative path `place`, a folder before what
    /// it holds. A folder that is left out arrives empty if it is `from`.
    pub fn list(
        &self,
        (from, place): (&Path, &Path),
        choose: Choose,
        take: &mut dyn FnMut(PathBuf, Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut top = self.folder.clone();
        for name in place {
            take(top.clone(), Entry::Folder(None))?;
            top.push(name);
        }
        let mut entries = WalkDir::new(from).follow_root_links(false).into_iter();
        while let Some(entry) = entries.next().transpose()? {
            let (source, kind) = (entry.path(), entry.file_type());
            let inner = source.strip_prefix(from).map_err(io::Error::other)?;
            let copy = if entry.depth() == 0 { top.clone() } else { top.join(inner) };
            let is_left_out = !kind.is_file() && self.leaves_out(source);
            if kind.is_dir() {
                if !is_left_out || entry.depth() == 0 {
                    let mode = (copy != self.folder).then_some(source.metadata()?.permissions());
                    take(copy, Entry::Folder(mode))?;
                }
                if is_left_out {
                    entries.skip_current_dir();
                }
            } else if !is_left_out {
                let file = |text| -> io::Result<_> {
                    Ok(Entry::File {
                        source: source.to_owned(),
                        metadata: source.metadata()?,
                        text,
                    })
                };
                match choose(source, kind.is_symlink())? {
                    Bring::Text(text) => take(copy, file(Some(text))?)?,
                    Bring::Copy if kind.is_symlink() => {
                        take(copy, Entry::Link(fs::read_link(source)?))?
                    }
                    Bring::Copy if kind.is_file() => take(copy, file(None)?)?,
                    Bring::Copy | Bring::Nothing => {}
                }
            }
        }
        Ok(())
    }

    /// The destination may lie inside the source, as when that is the temp folder.
    fn leaves_out(&self, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_of_a_run = is_run_folder(&name, "1")
            && ["1", SEALED_HOME].iter().any(|entry| folder.join(entry).exists());
        folder == self.folder
            || self.left_out.iter().any(|it| it == folder)
            || is_of_a_run
            || is_build_folder(folder)
    }
}

/// Makes the entries that were listed, in their order.
#[derive(Default)]
pub(super) struct Copier {
    /// They are set last, since a folder may be read-only.
    modes: BTreeMap<PathBuf, Permissions>,
    /// The last folder in whose place there was something else.
    blocked: Option<PathBuf>,
}

impl Copier {
    /// Folders merge. Otherwise what is there stays, so nothing is ever written through a link.
    pub fn make(&mut self, copy: &Path, entry: &Entry) -> io::Result<()> {
        match entry {
            _ if self.blocked.as_ref().is_some_and(|folder| copy.starts_with(folder)) => {}
            Entry::Folder(_) if !make_folder(copy)? => self.blocked = Some(copy.to_owned()),
            Entry::Folder(Some(mode)) => _ = self.modes.entry(copy.into()).or_insert(mode.clone()),
            Entry::Folder(None) => {}
            _ if copy.symlink_metadata().is_ok() => {}
            Entry::Link(target) => link(target, copy)?,
            Entry::File { source, metadata, text } => {
                match text {
                    Some(text) => fs::write(copy, text)?,
                    None => copy_file(source, copy)?,
                }
                // With the old time, any later write to the copy shows as a change.
                copy_time(metadata, copy)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        self.modes
            .into_iter()
            .rev()
            .try_for_each(|(folder, mode)| fs::set_permissions(folder, mode))
    }
}

/// Copies what the folder `from` holds into the folder `to`.
pub(crate) fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let destination = Destination { folder: to.to_owned(), left_out: Vec::new() };
    let mut copier = Copier::default();
    let mut make = |copy: PathBuf, entry| copier.make(&copy, &entry);
    destination.list((from, Path::new("")), &mut |_, _| Ok(Bring::Copy), &mut make)?;
    copier.finish()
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

/// fs_extra's copy of a whole folder would follow links, block on pipes, and lose modes.
fn copy_file(source: &Path, copy: &Path) -> io::Result<()> {
    // Nothing is there, so it need not look again.
    let options = fs_extra::file::CopyOptions::new().overwrite(true);
    let named = |error| io::Error::other(format!("{}: {error}", source.display()));
    fs_extra::file::copy(source, copy, &options).map(drop).map_err(named)
}

/// Makes the modification time of `source` both times of `copy`.
#[cfg(unix)]
pub(super) fn copy_time(source: &Metadata, copy: &Path) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
    let time = Timespec { tv_sec: source.mtime(), tv_nsec: source.mtime_nsec() as _ };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(utimensat(CWD, copy, &times, AtFlags::empty())?)
}

#[cfg(not(unix))]
pub(super) fn copy_time(source: &Metadata, copy: &Path) -> io::Result<()> {
    let mut options = fs::File::options();
    // The right to set attributes, which a read-only file grants too.
    std::os::windows::fs::OpenOptionsExt::access_mode(&mut options, 0x100);
    options.open(copy)?.set_modified(source.modified()?)
}
