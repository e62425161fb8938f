//! A database file as numbered pages. The format is at <https://sqlite.org/fileformat.html>.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::audit::error::{Error, ErrorKind, Result};

pub(super) const FILE_HEADER: usize = 100;
/// A multiple of every page size, and small enough to stay in the processor's cache.
const BLOCK: usize = 128 << 10;

pub(super) struct PageFile {
    file: File,
    header: [u8; FILE_HEADER],
    page_size: usize,
    count: u32,
}

impl PageFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let header = read_header(&file)?;
        let page_size = match u16::from_be_bytes([header[16], header[17]]) {
            1 => 1 << 16,
            size => usize::from(size).max(512),
        };
        let length = file.metadata()?.len();
        if length % page_size as u64 != 0 || !page_size.is_power_of_two() {
            return Err(Error::new(ErrorKind::Corrupt, "the file is no whole number of pages"));
        }
        Ok(Self { file, header, page_size, count: (length / page_size as u64) as u32 })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// A page's size, less what extensions reserve at its end.
    pub fn usable_size(&self) -> usize {
        self.page_size - usize::from(self.header[20])
    }

    /// Whether equal pages of the two files hold equal values.
    pub fn is_laid_out_like(&self, other: &Self) -> bool {
        let layout = |file: &Self| (file.page_size, file.usable_size(), file.header[59]);
        layout(self) == layout(other)
    }

    /// Fills `buffer` from the start of a page. Pages count from 1.
    pub fn read(&self, page: u32, buffer: &mut [u8]) -> Result<()> {
        if page == 0 || page > self.count {
            return Err(Error::new(ErrorKind::Corrupt, format!("page {page} is missing")));
        }
        Ok(read_at(&self.file, u64::from(page - 1) * self.page_size as u64, buffer)?)
    }

    /// The pages of this file that the other has too, with other bytes.
    pub fn differences(&self, other: &Self) -> Result<PageSet> {
        let mut changed = PageSet::default();
        let mut page = 0;
        compare_blocks(&self.file, &other.file, |ours, theirs| {
            for (ours, theirs) in ours.chunks(self.page_size).zip(theirs.chunks(self.page_size)) {
                page += 1;
                if ours != theirs {
                    changed.insert(page);
                }
            }
            true
        })?;
        Ok(changed)
    }
}

pub(super) fn uses_wal(file: &File) -> io::Result<bool> {
    Ok(read_header(file)?[19] == 2)
}

pub(super) fn same_content(a: &File, b: &File) -> io::Result<bool> {
    let same_length = a.metadata()?.len() == b.metadata()?.len();
    match same_length.then(|| compare_blocks(a, b, |a, b| a == b)) {
        Some(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        outcome => outcome.unwrap_or(Ok(false)),
    }
}

/// Calls `go_on` with each pair of blocks, up to the end of the shorter file or until it returns false.
fn compare_blocks(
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
fn read_header(file: &File) -> io::Result<[u8; FILE_HEADER]> {
    let mut header = [0; FILE_HEADER];
    match read_at(file, 0, &mut header) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok([0; FILE_HEADER]),
        outcome => outcome.map(|()| header),
    }
}

fn read_at(mut file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}

/// A bit for each page.
#[derive(Default)]
pub(super) struct PageSet(Vec<u64>);

impl PageSet {
    /// Returns false if the page was in the set already.
    pub fn insert(&mut self, page: u32) -> bool {
        let (is_new, word) = (!self.contains(page), page as usize / 64);
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (page % 64);
        is_new
    }

    pub fn contains(&self, page: u32) -> bool {
        self.0.get(page as usize / 64).is_some_and(|word| word >> (page % 64) & 1 == 1)
    }
}
