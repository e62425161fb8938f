//! Which pages hold a table's rows, and their bytes. Decoding the rows is left to SQLite.

use super::pages::{PageFile, PageSet};
use crate::audit::error::{Error, ErrorKind, Result};
use crate::audit::sqlite_file::bytes::FILE_HEADER;

const INDEX_INTERIOR: u8 = 2;
const TABLE_INTERIOR: u8 = 5;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;
/// A row that is longer than a page less this goes on in overflow pages.
const TABLE_LEAF_OVERHEAD: usize = 35;
/// Enough for the header of any page, the first included.
const LONGEST_HEADER: usize = FILE_HEADER + 12;

/// A page that holds rows. In a table without rowids, interior pages do too.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub page: u32,
    pub rows: u16,
}

/// A tree's leaves in order. Fails on a page that is no part of a tree, or was `seen` in another.
pub(super) fn leaves(file: &PageFile, root: u32, seen: &mut PageSet) -> Result<Vec<Leaf>> {
    let mut leaves = Vec::new();
    let mut bytes = vec![0; file.usable_size()];
    let mut to_visit = vec![root];
    while let Some(number) = to_visit.pop() {
        file.read(number, &mut bytes[..LONGEST_HEADER])?;
        let page = Page::parse(number, &bytes).filter(|_| seen.insert(number));
        let Page { kind, cells, .. } = page.ok_or_else(|| damaged(number))?;
        if kind != TABLE_INTERIOR {
            leaves.push(Leaf { page: number, rows: cells });
        }
        if matches!(kind, TABLE_INTERIOR | INDEX_INTERIOR) {
            file.read(number, &mut bytes)?;
            let children = Page::parse(number, &bytes).and_then(|page| page.children());
            to_visit.extend(children.ok_or_else(|| damaged(number))?.into_iter().rev());
        }
    }
    Ok(leaves)
}

pub(super) fn is_keyed_by_rowid(file: &PageFile, root: u32) -> Result<bool> {
    let mut kind = [0];
    file.read(root, &mut kind)?;
    Ok(matches!(kind, [TABLE_LEAF | TABLE_INTERIOR]))
}

/// Whether a row of this page continues on one of `pages`.
pub(super) fn overflows_into(file: &PageFile, number: u32, pages: &PageSet) -> Result<bool> {
    let mut bytes = vec![0; file.usable_size()];
    file.read(number, &mut bytes)?;
    let chains = Page::parse(number, &bytes).and_then(|page| page.overflow_chains());
    for (mut next, length) in chains.ok_or_else(|| damaged(number))? {
        for _ in 0..length.min(file.count() as usize) {
            if pages.contains(next) {
                return Ok(true);
            }
            let mut link = [0; 4];
            file.read(next, &mut link)?;
            next = u32::from_be_bytes(link);
        }
    }
    Ok(false)
}

/// Walks over the rows of a table with rowids, as they are stored.
pub(super) struct Cursor<'a> {
    file: &'a PageFile,
    /// From the present one on.
    leaves: &'a [Leaf],
    /// How many rows of the present leaf are behind it.
    index: u16,
    /// The page that is in `bytes`.
    loaded: u32,
    bytes: Vec<u8>,
    /// How many of the table's rows are behind it.
    pub passed: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a PageFile, leaves: &'a [Leaf]) -> Self {
        let bytes = vec![0; file.usable_size()];
        let mut cursor = Self { file, leaves, index: 0, loaded: 0, bytes, passed: 0 };
        cursor.advance(0);
        cursor
    }

    /// The leaf whose first row is next.
    pub fn leaf_ahead(&self) -> Option<Leaf> {
        self.leaves.first().filter(|_| self.index == 0).copied()
    }

    /// By no more rows than the present leaf has left.
    pub fn advance(&mut self, rows: u16) {
        self.index += rows;
        self.passed += u64::from(rows);
        while let [leaf, rest @ ..] = self.leaves
            && self.index == leaf.rows
        {
            (self.leaves, self.index) = (rest, 0);
        }
    }

    /// Of the next row.
    pub fn rowid(&mut self) -> Result<Option<i64>> {
        let Some(page) = self.load()? else { return Ok(None) };
        let cell = Page::parse(page, &self.bytes).and_then(|page| page.cell(self.index));
        let rowid = cell.and_then(|mut cell| take_varint(&mut cell).and(take_varint(&mut cell)));
        rowid.map(|rowid| Some(rowid as i64)).ok_or_else(|| damaged(page))
    }

    /// How many of the next rows on both present leaves have the same rowid and the same bytes. One
    /// that goes on in another page does not count.
    pub fn same_rows(&mut self, other: &mut Self) -> Result<u16> {
        let (Some(own_page), Some(other_page)) = (self.load()?, other.load()?) else {
            return Ok(0);
        };
        let own = Page::parse(own_page, &self.bytes).ok_or_else(|| damaged(own_page))?;
        let theirs = Page::parse(other_page, &other.bytes).ok_or_else(|| damaged(other_page))?;
        let most_kept = (self.bytes.len().min(other.bytes.len()) - TABLE_LEAF_OVERHEAD) as u64;
        let (mut same, most) = (0, (own.cells - self.index).min(theirs.cells - other.index));
        while same < most
            && let Some(cell) = own.cell(self.index + same)
            && let Some(other_cell) = theirs.cell(other.index + same)
            && let mut rest = cell
            && let Some(size) = take_varint(&mut rest)
            && let Some(_rowid) = take_varint(&mut rest)
            && size <= most_kept
            && size <= rest.len() as u64
            && other_cell.starts_with(&cell[..cell.len() - rest.len() + size as usize])
        {
            same += 1;
        }
        Ok(same)
    }

    /// Gives the present leaf's number, unless all rows are behind it.
    fn load(&mut self) -> Result<Option<u32>> {
        let Some(&Leaf { page, .. }) = self.leaves.first() else { return Ok(None) };
        if std::mem::replace(&mut self.loaded, page) != page {
            self.file.read(page, &mut self.bytes)?;
        }
        Ok(Some(page))
    }
}

fn damaged(page: u32) -> Error {
    Error::new(ErrorKind::Corrupt, format!("page {page} is damaged"))
}

/// Its methods give `None` where the page contradicts itself.
struct Page<'a> {
    bytes: &'a [u8],
    kind: u8,
    cells: u16,
    /// Where the header ends and the cells' offsets begin.
    offsets: usize,
}

impl<'a> Page<'a> {
    fn parse(number: u32, bytes: &'a [u8]) -> Option<Self> {
        let start = if number == 1 { FILE_HEADER } else { 0 };
        let kind = bytes[start];
        let offsets = match kind {
            TABLE_LEAF | INDEX_LEAF => start + 8,
            TABLE_INTERIOR | INDEX_INTERIOR => start + 12,
            _ => return None,
        };
        let cells = u16::from_be_bytes([bytes[start + 3], bytes[start + 4]]);
        let fits = offsets + 2 * usize::from(cells) <= bytes.len();
        fits.then_some(Self { bytes, kind, cells, offsets })
    }

    fn cell(&self, index: u16) -> Option<&'a [u8]> {
        let at = self.offsets + 2 * usize::from(index);
        self.bytes.get(usize::from(self.bytes[at]) << 8 | usize::from(self.bytes[at + 1])..)
    }

    fn children(&self) -> Option<Vec<u32>> {
        let mut children = Vec::with_capacity(usize::from(self.cells) + 1);
        for index in 0..self.cells {
            children.push(take_page_number(&mut self.cell(index)?)?);
        }
        children.push(take_page_number(&mut &self.bytes[self.offsets - 4..])?);
        Some(children)
    }

    /// For each row too long for the page: its first overflow page, and how many it has.
    fn overflow_chains(&self) -> Option<Vec<(u32, usize)>> {
        let usable = self.bytes.len();
        let most_kept = if self.kind == TABLE_LEAF {
            usable - TABLE_LEAF_OVERHEAD
        } else {
            (usable - 12) * 64 / 255 - 23
        };
        let least_kept = (usable - 12) * 32 / 255 - 23;
        let per_overflow_page = usable - 4;
        let mut chains = Vec::new();
        for index in 0..self.cells {
            let mut cell = self.cell(index)?;
            if self.kind == INDEX_INTERIOR {
                take_page_number(&mut cell)?;
            }
            let size = take_varint(&mut cell)? as usize;
            if size <= most_kept {
                continue;
            }
            if self.kind == TABLE_LEAF {
                take_varint(&mut cell)?;
            }
            let filling = least_kept + (size - least_kept) % per_overflow_page;
            let kept = if filling <= most_kept { filling } else { least_kept };
            let first = take_page_number(&mut cell.get(kept..)?)?;
            chains.push((first, (size - kept).div_ceil(per_overflow_page)));
        }
        Some(chains)
    }
}

fn take_page_number(bytes: &mut &[u8]) -> Option<u32> {
    let (number, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u32::from_be_bytes(*number))
}

/// Up to eight bytes of seven bits, then one of eight.
fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let (mut value, mut taken) = (0, 0);
    while let [byte, rest @ ..] = *bytes {
        *bytes = rest;
        taken += 1;
        if taken == 9 {
            return Some(value << 8 | *byte as u64);
        }
        value = value << 7 | (*byte & 0x7f) as u64;
        if *byte < 0x80 {
            return Some(value);
        }
    }
    None
}
