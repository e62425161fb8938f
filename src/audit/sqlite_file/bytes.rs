//! Reads and compares database files as bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

pub(crate) const FILE_HEADER: usize = 100;
/// A multiple of every page size, and small enough to stay in the processor's cache.
const BLOCK: usize = 128 << 10;

pub(crate) fn uses_wal(file: &File) -> io::Result<bool> {
    Ok(read_header(file)?[19] == 2)
}

pub(crate) fn same_content(a: &File, b: &File) -> io::Result<bool> {
    let same_length = a.metadata()?.len() == b.metadata()?.len();
    match same_length.then(|| compare_blocks(a, b, |a, b| a == b)) {
        Some(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        outcome => outcome.unwrap_or(Ok(false)),
    }
}

/// Calls `go_on` with each pair of blocks, up to the end of the shorter file or until it returns false.
pub(crate) fn compare_blocks(
    a: &File,
    b: &File,
    mut go_on: impl FnMut(&[u8], &[u8]) -> bool,
) -> io::Result<bool> {
    let length = a.metadata()?.len().min(b.metadata()?.len());
    let (mut block_a, mut block_b) = (vec![0; BLOCK], vec![0; BLOCK]);
    for offset in (0..length).step_by(BLOCK) {
        let size = (length - offset).min(BLOCK as u64) as usize;
        read_at(a, offset, &mut block_a[..size])?;
        read_at(b, offset, &mut block_b[..size])?;
        if !go_on(&block_a[..size], &block_b[..size]) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// All zeros for a file too short to have one. An empty file is an empty database.
pub(crate) fn read_header(file: &File) -> io::Result<[u8; FILE_HEADER]> {
    let mut header = [0; FILE_HEADER];
    match read_at(file, 0, &mut header) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok([0; FILE_HEADER]),
        outcome => outcome.map(|()| header),
    }
}

pub(crate) fn read_at(mut file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}
