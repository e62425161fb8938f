//! Moves the parts of this executable that never change into huge pages.
//!
//! A fork inherits no mapping of a file's pages, and unoptimised code is spread so thinly that nearly
//! every function it calls costs a page fault. For relocated data it copies a table entry a page.
//! A huge page it inherits for one entry.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use libc::{PF_R, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_GNU_RELRO, PT_LOAD};

use super::checked;

const HUGE_PAGE: usize = 2 << 20;
/// From Linux 6.1 on.
const MADV_COLLAPSE: i32 = 25;

/// Whole pages of this executable that are readable and never change.
pub(crate) struct Segment {
    pages: Range<usize>,
    protection: i32,
}

impl Segment {
    pub fn code() -> Option<Self> {
        Self::find(PT_LOAD, PF_R | PF_X, PROT_READ | PROT_EXEC)
    }

    pub fn relocated_data() -> Option<Self> {
        Self::find(PT_GNU_RELRO, PF_R, PROT_READ)
    }

    fn find(kind: u32, flags: u32, protection: i32) -> Option<Self> {
        // SAFETY: the kernel names the program headers, which stay mapped.
        let (headers, page) = unsafe {
            let first = libc::getauxval(libc::AT_PHDR) as *const libc::Elf64_Phdr;
            let count = libc::getauxval(libc::AT_PHNUM) as usize;
            (std::slice::from_raw_parts(first, count), libc::getauxval(libc::AT_PAGESZ) as usize)
        };
        let own = headers.iter().find(|header| header.p_type == libc::PT_PHDR)?;
        let wanted =
            headers.iter().find(|header| header.p_type == kind && header.p_flags == flags)?;
        let start = headers.as_ptr().addr() - own.p_vaddr as usize + wanted.p_vaddr as usize;
        let end = start + wanted.p_memsz as usize;
        Some(Self { pages: start.next_multiple_of(page)..end - end % page, protection })
    }

    pub fn size(&self) -> usize {
        self.pages.len()
    }

    /// Every byte stays as it was, and private to each fork. After an error nothing has changed.
    ///
    /// It gives up once it is set to take longer than `limit`. A virtual machine that hands its free
    /// memory back to the host needs milliseconds for each new huge page.
    pub fn move_into_huge_pages(self, limit: Duration) -> io::Result<()> {
        let (place, size) = (self.pages.start as *mut libc::c_void, self.size());
        // Huge pages survive the move only between addresses that are equally aligned.
        let offset = place.addr() % HUGE_PAGE;
        let covered = (offset + size).next_multiple_of(HUGE_PAGE);
        let (room, private) = (covered + HUGE_PAGE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the copy lies within the new mapping, and replaces the same bytes in one step.
        unsafe {
            let spare =
                libc::mmap(std::ptr::null_mut(), room, PROT_READ | PROT_WRITE, private, -1, 0);
            checked(spare as isize)?;
            let huge = spare.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
            let copy = huge.byte_add(offset);
            let moved = (|| {
                checked(libc::madvise(huge, covered, libc::MADV_HUGEPAGE))?;
                let (started, count) = (Instant::now(), (covered / HUGE_PAGE) as u32);
                for page in 0..count {
                    huge.byte_add(page as usize * HUGE_PAGE).cast::<u8>().write_volatile(0);
                    if started.elapsed() * count > limit * (page + 1) {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                }
                libc::memcpy(copy, place, size);
                // The advice may have been ignored, and small pages would make each fork dearer.
                checked(libc::madvise(huge, covered, MADV_COLLAPSE))?;
                checked(libc::mprotect(huge, covered, self.protection))?;
                let there = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
                checked(libc::mremap(copy, size, size, there, place) as isize)
            })();
            libc::munmap(spare, room);
            moved.map(drop)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_in_file(address: usize) -> bool {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let holds = |line: &&str| {
            let mut bounds = line.split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16));
            (bounds.next().unwrap().unwrap()..bounds.next().unwrap().unwrap()).contains(&address)
        };
        maps.lines().find(holds).unwrap().contains('/')
    }

    #[test]
    fn a_segment_moves_whole_or_not_at_all() {
        for find in [Segment::code, Segment::relocated_data] {
            let pages = find().unwrap().pages;
            // SAFETY: the pages are readable and never change.
            let bytes =
                || unsafe { std::slice::from_raw_parts(pages.start as *const u8, pages.len()) };
            let before = bytes().to_vec();
            assert!(find().unwrap().move_into_huge_pages(Duration::ZERO).is_err());
            assert!(is_in_file(pages.start));
            // Whether it can move is the kernel's choice.
            let moved = find().unwrap().move_into_huge_pages(Duration::from_secs(60));
            assert_eq!([pages.start, pages.end - 1].map(is_in_file), [moved.is_err(); 2]);
            assert!(bytes() == before);
        }
    }
}
