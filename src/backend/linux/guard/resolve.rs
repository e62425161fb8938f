//! Finds the file that another process's path leads to, so that links cannot slip past a rule.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, openat2, readlink};
use rustix::io::Errno;

use super::trap::PathArg;
use super::view;
use crate::config::has_credential_name;
use crate::config::paths::within;
use crate::sys::{Memory, Reply};

const MOST_LINKS: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Found {
    Existing,
    Missing,
    /// A pipe, a socket or a deleted file, reached through a descriptor.
    Unnamed,
}

#[derive(Debug)]
pub(super) struct Target {
    /// The thread whose call names it.
    pub thread: i32,
    /// Absolute, and free of links, `.` and `..`.
    pub path: PathBuf,
    pub found: Found,
    /// `Unknown` unless it exists and can be looked at.
    pub kind: FileType,
    ends_in_slash: bool,
    /// The first link on the way here that has a credential file's name.
    pub credential_link: Option<PathBuf>,
    /// The caller reopens this standard descriptor, as through `/dev/stderr`.
    pub standard_stream: Option<u8>,
}

impl Target {
    pub fn exists(&self) -> bool {
        self.found != Found::Missing
    }

    /// The path for a call that is made in the caller's place. A final slash demands a folder.
    pub fn for_call(&self) -> PathBuf {
        if self.ends_in_slash { self.path.join("") } else { self.path.clone() }
    }
}

pub(super) fn read_path(at: PathArg) -> io::Result<Vec<u8>> {
    if at.address == 0 && at.may_be_empty {
        Ok(Vec::new())
    } else {
        Memory(at.thread).string(at.address)
    }
}

pub(super) fn resolve_argument(at: PathArg) -> io::Result<Target> {
    resolve(at, read_path(at)?)
}

/// Fails with `NotFound` unless the file exists.
pub(super) fn resolve_existing(at: PathArg) -> io::Result<Target> {
    let target = resolve_argument(at)?;
    if target.exists() { Ok(target) } else { Err(Errno::NOENT.into()) }
}

/// A path that leads nowhere is the caller's mistake, and no failure of the guard.
pub(super) fn missing_is_an_answer(reply: io::Result<Reply>) -> io::Result<Reply> {
    match reply {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Reply::Fail(libc::ENOENT)),
        other => other,
    }
}

/// The process that a path under `/proc` belongs to.
pub(super) fn process_of(path: &Path) -> Option<i32> {
    within(path, Path::new("/proc")).then(|| path.iter().nth(2)?.to_str()?.parse().ok())?
}

/// `written` is the path as the caller wrote it.
pub(super) fn resolve(at: PathArg, written: Vec<u8>) -> io::Result<Target> {
    let mut target = Target {
        thread: at.thread,
        path: PathBuf::new(),
        found: Found::Missing,
        kind: FileType::Unknown,
        ends_in_slash: written.ends_with(b"/"),
        credential_link: None,
        standard_stream: None,
    };
    if written.is_empty() && !at.may_be_empty {
        return Err(Errno::NOENT.into());
    }
    let written = view::translate(at, written)?;
    let path = if written.first() == Some(&b'/') {
        written
    } else {
        let mut base = readlink(at.start(), Vec::new())
            .map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })?
            .into_bytes();
        if written.is_empty() || is_unnamed(&base) {
            let found = if is_unnamed(&base) { Found::Unnamed } else { Found::Existing };
            // From a deleted folder `..` still leads somewhere, and its name would not say where.
            if !written.is_empty() && written != b"." {
                return Err(Errno::NOENT.into());
            }
            let kind = kind_of(rustix::fs::lstat(&base[..]));
            return Ok(Target { path: into_path(base), found, kind, ..target });
        }
        base.push(b'/');
        base.extend_from_slice(&written);
        base
    };

    // Most paths hold no link, which one call can confirm.
    let flags =
        OFlags::PATH | OFlags::CLOEXEC | if at.follow { OFlags::empty() } else { OFlags::NOFOLLOW };
    match openat2(CWD, &path[..], flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::LOOP) => {
            walk(&path, at.follow, &mut target)?;
            target.kind = kind_of(rustix::fs::lstat(&target.path));
        }
        opened => {
            let status = opened.and_then(rustix::fs::fstat);
            (target.found, target.kind) = (found(status)?, kind_of(status));
            target.path = into_path(normalised(path));
        }
    }
    Ok(target)
}

fn kind_of(status: Result<rustix::fs::Stat, Errno>) -> FileType {
    status.map_or(FileType::Unknown, |status| FileType::from_raw_mode(status.st_mode))
}

fn found<T>(lookup: Result<T, Errno>) -> io::Result<Found> {
    match lookup {
        // What cannot be looked at may well exist.
        Ok(_) | Err(Errno::ACCESS | Errno::PERM) => Ok(Found::Existing),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::SRCH) => Ok(Found::Missing),
        Err(error) => Err(error.into()),
    }
}

fn into_path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// Whether a link in `/proc` names a pipe, a socket or a deleted file.
fn is_unnamed(link: &[u8]) -> bool {
    link.first() != Some(&b'/')
        || (link.ends_with(b" (deleted)") && !Path::new(OsStr::from_bytes(link)).exists())
}

fn normalised(path: Vec<u8>) -> Vec<u8> {
    // A plain loop, as this runs for every open and users build it unoptimised.
    let (bytes, mut index) = (&path[..], 1);
    while index < bytes.len()
        && !(bytes[index - 1] == b'/' && (bytes[index] == b'/' || bytes[index] == b'.'))
    {
        index += 1;
    }
    if index >= bytes.len() && bytes[bytes.len() - 1] != b'/' {
        return path;
    }
    let mut normal = Vec::with_capacity(path.len());
    for name in path.split(|&byte| byte == b'/') {
        step(&mut normal, name);
    }
    if normal.is_empty() { b"/".to_vec() } else { normal }
}

/// Applies one component to `path`, and says whether it was appended. The root is the empty path.
fn step(path: &mut Vec<u8>, name: &[u8]) -> bool {
    match name {
        b"" | b"." => return false,
        b".." => {
            path.truncate(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0));
            return false;
        }
        _ => {}
    }
    path.push(b'/');
    path.extend_from_slice(name);
    true
}

/// Follows links one at a time, as the caller would see them: its `/proc/self` is not ours.
fn walk(path: &[u8], follow: bool, target: &mut Target) -> io::Result<()> {
    let (mut rest, mut start) = (path.to_vec(), 0);
    let (mut current, mut links) = (Vec::with_capacity(path.len() + 32), 0);
    let own_folder = format!("/proc/{}", target.thread);
    target.found = Found::Existing;
    while start < rest.len() {
        let mut end = start;
        while end < rest.len() && rest[end] != b'/' {
            end += 1;
        }
        let (parent, is_last) = (current.len(), end == rest.len());
        let entered = step(&mut current, &rest[start..end]);
        start = end + 1;
        if !entered || target.found == Found::Missing {
            continue;
        }
        if current == b"/proc/self" || current == b"/proc/thread-self" {
            current = own_folder.clone().into_bytes();
            continue;
        }
        let mut link = match readlink(&current[..], Vec::new()) {
            Ok(_) if is_last && !follow => continue,
            Ok(link) => link.into_bytes(),
            Err(Errno::INVAL) => continue,
            error => {
                target.found = found(error)?;
                continue;
            }
        };
        if current.starts_with(b"/proc/") {
            let own_descriptor = current.strip_prefix(format!("{own_folder}/fd/").as_bytes());
            if let (Some(&[digit @ b'0'..=b'2']), true) = (own_descriptor, is_last) {
                target.standard_stream = Some(digit - b'0');
            }
            // `/proc/mounts` and `/proc/net` are ordinary relative links.
            if !link.starts_with(b"self/") && is_unnamed(&link) {
                target.found = Found::Unnamed;
                if is_last {
                    break;
                }
                return Err(Errno::NOENT.into());
            }
        }
        links += 1;
        if links > MOST_LINKS {
            return Err(Errno::LOOP.into());
        }
        let name = Path::new(OsStr::from_bytes(&current));
        if is_last && target.credential_link.is_none() && has_credential_name(name) {
            target.credential_link = Some(name.to_owned());
        }
        current.truncate(if link.first() == Some(&b'/') { 0 } else { parent });
        link.extend_from_slice(&rest[end..]);
        (rest, start) = (link, 0);
    }
    target.path = into_path(if current.is_empty() { b"/".to_vec() } else { current });
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn paths_resolve_as_the_kernel_resolves_them() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        fs::write(root.join("a/b/f"), "").unwrap();
        for (link, to) in
            [("l", "a/b"), ("a/l", "../l/f"), ("a/b/l", root.to_str().unwrap()), ("b", "missing")]
        {
            symlink(to, root.join(link)).unwrap();
        }
        let at = PathArg::from_working_folder(std::process::id() as i32, true);
        let names = prop::sample::select(vec!["a", "b", "l", "f", ".", "..", ""]);
        proptest!(crate::secret::seeded(), |(names in prop::collection::vec(names, 1..5))| {
            let path = format!("{}/{}", root.display(), names.join("/"));
            let target = resolve(at, path.clone().into_bytes()).unwrap();
            match fs::canonicalize(&path) {
                Ok(real) => prop_assert_eq!((target.path.as_os_str(), target.found), (real.as_os_str(), Found::Existing)),
                // After a file, `.` and `..` fail in the kernel whatever the guard says.
                Err(error) if error.kind() == io::ErrorKind::NotADirectory => {}
                Err(_) => prop_assert_eq!(target.found, Found::Missing),
            }
        });
    }
}
