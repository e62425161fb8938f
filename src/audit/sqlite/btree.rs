//! Which pages hold a table's rows. Decoding the rows is left to SQLite.

use super::pages::{PageFile, PageSet};
use crate::audit::error::{Error, ErrorKind, Result};
use crate::audit::sqlite_file::bytes::FILE_HEADER;

const INDEX_INTERIOR: u8 = 2;
const TABLE_INTERIOR: u8 = 5;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;
/// Enough for the header of any page, the first included.
const LONGEST_HEADER: usize = FILE_HEADER + 12;

/// A page that holds rows. In a table without rowids, interior pages do too.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub page: u32,
    pub rows: u16,
    /// No rowid on it is higher, and all on later leaves are.
    pub last_rowid: i64,
}

/// A tree's leaves in order. Fails on a page that is no part of a tree, or was `seen` in another.
pub(super) fn leaves(file: &PageFile, root: u32, seen: &mut PageSet) -> Result<Vec<Leaf>> {
    let mut leaves = Vec::new();
    let mut bytes = vec![0; file.usable_size()];
    let mut to_visit = vec![(root, i64::MAX)];
    while let Some((number, last_rowid)) = to_visit.pop() {
        file.read(number, &mut bytes[..LONGEST_HEADER])?;
        let page = Page::parse(number, &bytes).filter(|_| seen.insert(number));
        let Page { kind, cells, .. } = page.ok_or_else(|| damaged(number))?;
        if kind != TABLE_INTERIOR {
            leaves.push(Leaf { page: number, rows: cells, last_rowid });
        }
        if matches!(kind, TABLE_INTERIOR | INDEX_INTERIOR) {
            file.read(number, &mut bytes)?;
            let children = Page::parse(number, &bytes).and_then(|page| page.children(last_rowid));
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

    /// Each child of an interior page, with the highest rowid that it may hold.
    fn children(&self, last_rowid: i64) -> Option<Vec<(u32, i64)>> {
        let mut children = Vec::with_capacity(usize::from(self.cells) + 1);
        for index in 0..self.cells {
            let mut cell = self.cell(index)?;
            let child = take_page_number(&mut cell)?;
            let has_rowid = self.kind == TABLE_INTERIOR;
            children
                .push((child, if has_rowid { take_varint(&mut cell)? as i64 } else { last_rowid }));
        }
        children.push((take_page_number(&mut &self.bytes[self.offsets - 4..])?, last_rowid));
        Some(children)
    }

    /// For each row too long for the page: its first overflow page, and how many it has.
    fn overflow_chains(&self) -> Option<Vec<(u32, usize)>> {
        let usable = self.bytes.len();
        let most_kept =
            if self.kind == TABLE_LEAF { usable - 35 } else { (usable - 12) * 64 / 255 - 23 };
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
