//! Path comparisons that stay quick without optimisation, for paths that are already normal.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Many programs use this folder whatever `TMPDIR` says.
pub(crate) const MACHINE_TEMP: &str = "/tmp/";
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// [`MACHINE_TEMP`], without links.
pub(crate) fn machine_temp() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| real(Path::new(MACHINE_TEMP)));
    &FOLDER
}

/// Whether `path` is `folder` or lies inside it.
pub(crate) fn within(path: &Path, folder: &Path) -> bool {
    let (path, folder) =
        (path.as_os_str().as_encoded_bytes(), folder.as_os_str().as_encoded_bytes());
    let end = folder.len();
    end <= path.len()
        && (end == path.len() || std::path::is_separator(path[end] as char) || end == 1)
        && path[..end] == *folder
}

pub(crate) fn within_any(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| within(path, folder))
}

/// The last component of a normal path.
pub(crate) fn last_name(path: &Path) -> &[u8] {
    let bytes = path.as_os_str().as_encoded_bytes();
    let mut start = bytes.len();
    while start > 0 && bytes[start - 1] != b'/' {
        start -= 1;
    }
    &bytes[start..]
}

/// The path without links, as far as it exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path.to_owned(),
    })
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn within_agrees_with_std(path in "/|(/[ab]{1,2}){1,3}", folder in "/|(/[ab]{1,2}){1,2}") {
        let (path, folder) = (Path::new(&path), Path::new(&folder));
        proptest::prop_assert_eq!(within(path, folder), path.starts_with(folder));
    }
}
