//! Which of its inherited descriptors a guarded program keeps.
//!
//! The guard judges paths, so it would not see a write to a file that is open already.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::fs::{Mode, OFlags, fcntl_getfl};

use crate::sys::{self, Forked};

/// The inherited descriptors that these words name, as a shell does for `<(...)`.
pub(crate) fn named_descriptors<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> Vec<RawFd> {
    let mut named: Vec<_> = words.into_iter().flat_map(numbers_in).collect();
    named.retain(|&fd| fd > 2 && sys::is_inherited(fd));
    named.sort_unstable();
    named.dedup();
    named
}

fn numbers_in(word: &OsStr) -> Vec<RawFd> {
    let word = word.to_string_lossy();
    let rests = ["/dev/fd/", "/proc/self/fd/"].iter().flat_map(|folder| word.split(folder).skip(1));
    rests
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
        .collect()
}

/// Whether this process's descriptor is a pipe that has no name in any folder.
pub(crate) fn is_pipe(fd: RawFd) -> bool {
    fs::read_link(link(fd)).is_ok_and(|target| target.to_string_lossy().starts_with("pipe:"))
}

fn link(fd: RawFd) -> String {
    format!("/proc/self/fd/{fd}")
}

/// Takes away the right to write from each named descriptor, and from a standard input that is a
/// file. Pipes and deleted files stay as they are. The path under `/dev/fd` still leads to the same
/// file, where the guard judges it like any other.
pub(super) fn disarm(forked: &Forked, named: &[RawFd]) -> io::Result<()> {
    let input_is_file = fs::metadata(link(0))
        .is_ok_and(|input| input.is_file() || input.file_type().is_block_device());
    for fd in named.iter().copied().chain(input_is_file.then_some(0)) {
        let mut original = File::from(sys::duplicate(fd)?);
        let (mode, file) = (fcntl_getfl(&original)? & OFlags::RWMODE, original.metadata()?);
        if mode == OFlags::RDONLY || is_pipe(fd) || (file.is_file() && file.nlink() == 0) {
            continue;
        }
        let readable = (mode == OFlags::RDWR && (file.is_file() || fd == 0))
            .then(|| reopen_to_read(&mut original).ok())
            .flatten();
        let path_only = || rustix::fs::open(link(fd), OFlags::PATH, Mode::empty());
        forked.replace_inherited(fd, readable.map_or_else(path_only, Ok)?)?;
    }
    Ok(())
}

fn reopen_to_read(original: &mut File) -> io::Result<OwnedFd> {
    let mut file = File::open(link(original.as_raw_fd()))?;
    file.seek(io::SeekFrom::Start(original.stream_position()?))?;
    Ok(file.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn a_number_is_found_wherever_its_path_stands(
            before in "[a-z=@ -]{0,8}",
            folder in prop::sample::select(vec!["/dev/fd/", "/proc/self/fd/"]),
            number in 0..1000,
            after in "([,/ ][a-z0-9]{0,4})?",
        ) {
            let word = format!("{before}{folder}{number}{after}");
            prop_assert_eq!(numbers_in(word.as_ref()), [number]);
            prop_assert_eq!(numbers_in(format!("{before}{folder}{after}").as_ref()), [0; 0]);
        }
    }
}
