//! A folder as one table, with a row for each entry. Every file is read and hashed each time: a
//! size and a date prove nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use super::cell::Cell;
use super::error::{Error, ErrorKind, Result};
use super::rows::{Detail, RowDiffer, Shape, Side};
use super::{Context, Recording};
use crate::model::audit::{Diff, Extent};

const COLUMNS: [&str; 7] = ["path", "kind", "size", "content", "mode", "owner", "modified"];

pub(super) struct Folder {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone, PartialEq)]
struct Entry {
    kind: &'static str,
    size: u64,
    /// A file's hash, or a link's target.
    content: Vec<u8>,
    mode: String,
    owner: String,
    /// In nanoseconds. A folder's shows a file that was made and removed again.
    modified: Option<i64>,
}

impl Folder {
    pub fn record(root: &Path, context: &Context) -> Result<Self> {
        let root = fs::canonicalize(root).map_err(Error::at(root))?;
        if !root.is_dir() {
            let detail = format!("{} is no folder", root.display());
            return Err(Error::new(ErrorKind::Configuration, detail));
        }
        let skipped = Skipped::new(&root, context)?;
        let relative = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_owned();
        let mut entries = BTreeMap::new();
        let walk = WalkDir::new(&root).into_iter();
        for found in walk.filter_entry(|found| !skipped.covers(&relative(found.path()))) {
            let found = found.map_err(|error| {
                let path = error.path().unwrap_or(&root).to_owned();
                Error::at(&path)(error.into())
            })?;
            let path = relative(found.path());
            let mut entry = Entry::read(found.path()).map_err(Error::at(found.path()))?;
            if found.file_type().is_dir() && skipped.may_be_in(&path) {
                entry.modified = None;
            }
            entries.insert(path, entry);
            context.report(entries.len() as u64, None);
        }
        Ok(Self { root, entries })
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.entries.get(path).is_some_and(|entry| entry.kind == "folder")
    }
}

impl Recording for Folder {
    fn compare(&self, context: &Context, detail: Detail) -> Result<Diff> {
        let now = Self::record(&self.root, context)?;
        let differing: BTreeSet<&PathBuf> = (self.entries.keys().chain(now.entries.keys()))
            .filter(|path| self.entries.get(*path) != now.entries.get(*path))
            .collect();
        // A folder's time is worth a line only where no entry in it accounts for the change.
        let accounted_for: BTreeSet<&Path> = differing
            .iter()
            .filter(|path| !(self.is_folder(path) && now.is_folder(path)))
            .filter_map(|path| path.parent())
            .collect();

        let shape = Shape { columns: COLUMNS.map(String::from).into(), key: vec!["path".into()] };
        let mut differ = RowDiffer::new(Some(&shape), Some(&shape), context.store.path());
        for path in differing {
            for (side, folder) in [(Side::Before, self), (Side::After, &now)] {
                if let Some(mut entry) = folder.entries.get(path).cloned() {
                    entry.modified.take_if(|_| accounted_for.contains(path.as_path()));
                    differ.add(side, &entry.cells(path))?;
                }
            }
        }
        let files = now.entries.values().filter(|entry| entry.kind != "folder").count() as u64;
        let tables = differ.finish(Extent::FOLDER_TABLE, detail)?.into_iter().collect();
        Ok(Diff { read: Extent::Folder { files }, tables, schema: Vec::new() })
    }
}

impl Entry {
    fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::symlink_metadata(path)?;
        let (kind, size, content) = if metadata.is_file() {
            let hash = blake3::Hasher::new().update_reader(File::open(path)?)?.finalize();
            ("file", metadata.len(), hash.as_bytes().to_vec())
        } else if metadata.is_symlink() {
            ("link", 0, fs::read_link(path)?.into_os_string().into_encoded_bytes())
        } else {
            // Opening a pipe or a device could block, or take data from its reader.
            (if metadata.is_dir() { "folder" } else { "special" }, 0, Vec::new())
        };
        let modified = match metadata.modified()?.duration_since(UNIX_EPOCH) {
            Ok(since) => since.as_nanos() as i64,
            Err(earlier) => (earlier.duration().as_nanos() as i64).wrapping_neg(),
        };
        let (mode, owner) = mode_and_owner(&metadata);
        Ok(Self { kind, size, content, mode, owner, modified: Some(modified) })
    }

    fn cells<'a>(&'a self, path: &'a Path) -> [Cell<'a>; COLUMNS.len()] {
        let path = path.as_os_str().as_encoded_bytes();
        [
            Cell::Text(if path.is_empty() { b"." } else { path }),
            Cell::Text(self.kind.as_bytes()),
            Cell::Integer(self.size as i64),
            if self.kind == "link" {
                Cell::Text(&self.content)
            } else {
                Cell::Bytes(&self.content)
            },
            Cell::Text(self.mode.as_bytes()),
            Cell::Text(self.owner.as_bytes()),
            self.modified.map_or(Cell::Null, Cell::Integer),
        ]
    }
}

#[cfg(unix)]
fn mode_and_owner(metadata: &Metadata) -> (String, String) {
    use std::os::unix::fs::MetadataExt;
    (format!("{:o}", metadata.mode() & 0o7777), format!("{}:{}", metadata.uid(), metadata.gid()))
}

#[cfg(not(unix))]
fn mode_and_owner(metadata: &Metadata) -> (String, String) {
    let mode = if metadata.permissions().readonly() { "read-only" } else { "writable" };
    (mode.to_owned(), String::new())
}

/// What is left out, and the audit's own folders where they lie inside the audited one.
struct Skipped {
    patterns: Vec<Pattern>,
    /// The same with `*` for the last part, to match whatever shares a folder with them.
    neighbours: Vec<Pattern>,
}

impl Skipped {
    fn new(root: &Path, context: &Context) -> Result<Self> {
        let own = context.own_folders.iter().filter_map(|folder| {
            let folder = fs::canonicalize(folder).ok()?;
            Some(Pattern::escape(folder.strip_prefix(root).ok()?.to_str()?))
        });
        let left_out = context.left_out.iter().map(|glob| glob.trim_end_matches('/').to_owned());
        let mut skipped = Self { patterns: Vec::new(), neighbours: Vec::new() };
        let parse = |glob: &str| {
            Pattern::new(glob)
                .map_err(|error| Error::new(ErrorKind::Configuration, error).within(glob))
        };
        for glob in left_out.chain(own) {
            skipped.patterns.push(parse(&glob)?);
            let folder = glob.rfind('/').map_or("", |slash| &glob[..=slash]);
            skipped.neighbours.push(parse(&format!("{folder}*"))?);
        }
        Ok(skipped)
    }

    fn covers(&self, path: &Path) -> bool {
        path != "" && matches_any(&self.patterns, path)
    }

    /// Whether a skipped entry could come and go in this folder, and so change its time.
    fn may_be_in(&self, folder: &Path) -> bool {
        matches_any(&self.neighbours, &folder.join("any"))
    }
}

fn matches_any(patterns: &[Pattern], path: &Path) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    patterns.iter().any(|pattern| pattern.matches_path_with(path, options))
}
