//! A database file as numbered pages. The format is at <https://sqlite.org/fileformat.html>.

use std::fs::File;
use std::path::Path;

use crate::audit::error::{Error, ErrorKind, Result};
use crate::audit::sqlite_file::bytes::{FILE_HEADER, compare_blocks, read_at, read_header};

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

    /// Of its text.
    pub fn encoding(&self) -> u8 {
        self.header[59]
    }

    /// Whether equal pages of the two files hold the same rows.
    pub fn is_laid_out_like(&self, other: &Self) -> bool {
        let layout = |file: &Self| (file.page_size, file.usable_size());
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
