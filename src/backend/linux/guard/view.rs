//! Finds our name for a file that a sealed process names through mounts or a root of its own.

use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags, fstat, fstatfs, open, openat2, stat,
    statx,
};
use rustix::io::Errno;

use super::trap::PathArg;

/// Until [`note_change`], every process sees the files that we see, and no call has to check that.
static MAY_DIFFER: AtomicBool = AtomicBool::new(false);

/// tmpfs, ramfs, proc, sysfs, devpts, mqueue and cgroup2. A new one holds none of the real files.
const EMPTY_AT_FIRST: [u32; 7] =
    [0x0102_1994, 0x8584_58f6, 0x9fa0, 0x6265_6572, 0x1cd1, 0x1980_0202, 0x6367_7270];

/// A process is about to mount something, change its root or enter another namespace.
pub(super) fn note_change() {
    MAY_DIFFER.store(true, Ordering::Relaxed);
}

/// The path leads nowhere, or into a file system that the test has made. There is nothing to judge,
/// so the kernel answers the call.
#[derive(Debug, thiserror::Error)]
#[error("the path leads to no real file")]
pub(super) struct OutOfSight;

impl OutOfSight {
    pub fn is(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// A path that leads us to the file that `written` leads the thread to, or else [`OutOfSight`].
pub(super) fn translate(at: PathArg, written: Vec<u8>) -> io::Result<Vec<u8>> {
    if !MAY_DIFFER.load(Ordering::Relaxed) {
        return Ok(written);
    }
    let root = format!("/proc/{}/root", at.thread);
    if place_of(&root)? == place_of("/")? {
        return Ok(written);
    }
    let view =
        View { thread: at.thread, root_name: fs::read_link(&root)?, root, start: at.start() };
    let path = PathBuf::from(OsString::from_vec(written));
    // When we follow `/proc/self` it leads to our own files, but the caller means its own.
    let is_own = |ours: &PathBuf| {
        ours.starts_with(format!("/proc/{}", std::process::id()))
            && path.iter().any(|name| name == "self" || name == "thread-self")
    };
    let ours = view.our_path(&path, at.follow)?.filter(|ours| !is_own(ours));
    Ok(ours.ok_or_else(|| io::Error::other(OutOfSight))?.into_os_string().into_vec())
}

/// The mount and the inode. A copy of a mount in another namespace has another id.
fn place_of(folder: &str) -> io::Result<(u64, u64)> {
    let found = statx(CWD, folder, AtFlags::empty(), StatxFlags::MNT_ID | StatxFlags::INO)?;
    Ok((found.stx_mnt_id, found.stx_ino))
}

struct View {
    thread: i32,
    /// The links in `/proc` to its root, and to where its relative path starts.
    root: String,
    start: String,
    /// What `/proc` puts before every path of a process that has changed its root.
    root_name: PathBuf,
}

impl View {
    fn our_path(&self, path: &Path, follow: bool) -> io::Result<Option<PathBuf>> {
        let Ok(file) = self.look_up(path, follow) else {
            // It may be about to be made, or be one of the supervisor's special paths.
            let parent = path.parent().map(|parent| self.look_up(&parent.join("."), true));
            let ours = match (parent, path.file_name()) {
                (Some(Ok(parent)), Some(name)) => self.our_name(&parent)?.map(|it| it.join(name)),
                _ => path.is_absolute().then(|| path.to_owned()),
            };
            let is_missing = |ours: &PathBuf| {
                ours.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
            };
            return Ok(ours.filter(is_missing));
        };
        // A link's own name may mark a credential file, so it is kept where it leads to the same file.
        if follow
            && let Ok(entry) = self.look_up(path, false)
            && let Ok(Some(name)) = self.our_name(&entry)
            && is_same(stat(&name), &file)
        {
            return Ok(Some(name));
        }
        self.our_name(&file)
    }

    fn look_up(&self, path: &Path, follow: bool) -> io::Result<OwnedFd> {
        let handle = OFlags::PATH | OFlags::CLOEXEC;
        let flags = if follow { handle } else { handle | OFlags::NOFOLLOW };
        let from = |link: &str, path: &Path, rule| {
            let folder = open(link, handle, Mode::empty())?;
            loop {
                match openat2(&folder, path, flags, Mode::empty(), rule) {
                    // A rename or a mount somewhere has raced with a `..`.
                    Err(Errno::AGAIN) => {}
                    opened => return opened,
                }
            }
        };
        if path.as_os_str().is_empty() {
            return Ok(open(&self.start, handle, Mode::empty())?);
        }
        if path.is_absolute() {
            return Ok(from(&self.root, path, ResolveFlags::IN_ROOT)?);
        }
        match from(&self.start, path, ResolveFlags::BENEATH) {
            Err(Errno::XDEV) => match fs::read_link(&self.start)?.strip_prefix(&self.root_name) {
                Ok(start) => Ok(from(&self.root, &start.join(path), ResolveFlags::IN_ROOT)?),
                // It has changed its root, and stayed outside.
                Err(_) => Ok(from(&self.start, path, ResolveFlags::NO_MAGICLINKS)?),
            },
            opened => Ok(opened?),
        }
    }

    fn our_name(&self, file: &OwnedFd) -> io::Result<Option<PathBuf>> {
        let name = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let is_it = |name: &PathBuf| is_same(rustix::fs::lstat(name), file);
        if is_it(&name) {
            return Ok(Some(name));
        }
        let id = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id;
        if let Some(its) = mounts(&self.thread.to_string())?.into_iter().find(|it| it.id == id)
            && let Ok(seen) = name.strip_prefix(&self.root_name)
            && let Ok(rest) = Path::new("/").join(seen).strip_prefix(&its.point)
        {
            let inner: PathBuf = its.root.iter().chain(rest).collect();
            let mut ours = mounts("self")?;
            // The mount that lies closest to the file gives the name by which the user knows it.
            ours.sort_by_key(|mount| std::cmp::Reverse(mount.root.as_os_str().len()));
            let mut names =
                ours.iter().filter(|mount| mount.device == its.device).filter_map(|mount| {
                    Some(mount.point.iter().chain(inner.strip_prefix(&mount.root).ok()?).collect())
                });
            if let Some(name) = names.find(is_it) {
                return Ok(Some(name));
            }
        }
        let is_unnamed = name.is_relative() || fstat(file)?.st_nlink == 0;
        if is_unnamed || EMPTY_AT_FIRST.contains(&(fstatfs(file)?.f_type as u32)) {
            return Ok(None);
        }
        Err(io::Error::other(format!(
            "{} lies in a file system that the test has mounted, and that may show real files",
            name.display()
        )))
    }
}

fn is_same(found: rustix::io::Result<rustix::fs::Stat>, file: &OwnedFd) -> bool {
    let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
    found.is_ok_and(|found| fstat(file).map(identity) == Ok(identity(found)))
}

/// A line of `mountinfo`: the folder `root` of a device's file system is seen at `point`.
struct Mount {
    id: u64,
    device: Vec<u8>,
    root: PathBuf,
    point: PathBuf,
}

fn mounts(process: &str) -> io::Result<Vec<Mount>> {
    let table = fs::read(format!("/proc/{process}/mountinfo"))?;
    let parse = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ');
        Some(Mount {
            id: str::from_utf8(fields.next()?).ok()?.parse().ok()?,
            device: fields.nth(1)?.to_vec(),
            root: unescaped(fields.next()?),
            point: unescaped(fields.next()?),
        })
    };
    Ok(table.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at(part.len().min(3));
        path.extend(str::from_utf8(digits).ok().and_then(|it| u8::from_str_radix(it, 8).ok()));
        path.extend(rest);
    }
    std::ffi::OsStr::from_bytes(&path).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn escaped_names_come_back(name in r"[a04/ \t\n\\é]{0,12}") {
            let escape = |letter: char| match letter {
                ' ' | '\t' | '\n' | '\\' => format!("\\{:03o}", letter as u32),
                _ => letter.to_string(),
            };
            let field: String = name.chars().map(escape).collect();
            prop_assert_eq!(super::unescaped(field.as_bytes()).into_os_string(), &*name);
        }
    }
}
