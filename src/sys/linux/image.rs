//! Lays this executable out in memory so that forking it costs less. Every byte stays as it was,
//! and private to each fork. After an error the process goes on as before.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PF_R, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_LOAD};
use rustix::fs::{MemfdFlags, memfd_create};

use super::checked;

const HUGE_PAGE: usize = 2 << 20;

fn page() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Where the first segment of this kind and with these permissions is loaded.
fn segment(kind: u32, flags: u32) -> Option<Range<usize>> {
    // SAFETY: the kernel names the program headers, which stay mapped.
    let headers = unsafe {
        let first = libc::getauxval(libc::AT_PHDR) as *const libc::Elf64_Phdr;
        std::slice::from_raw_parts(first, libc::getauxval(libc::AT_PHNUM) as usize)
    };
    let own = headers.iter().find(|header| header.p_type == libc::PT_PHDR)?;
    let wanted = headers.iter().find(|header| header.p_type == kind && header.p_flags == flags)?;
    let start = headers.as_ptr().addr() - own.p_vaddr as usize + wanted.p_vaddr as usize;
    Some(start..start + wanted.p_memsz as usize)
}

/// The whole units within a range.
fn inner(range: &Range<usize>, unit: usize) -> Range<usize> {
    range.start.next_multiple_of(unit)..range.end - range.end % unit
}

/// What the loader has relocated, and then made read-only.
pub(crate) struct RelocatedData(Range<usize>);

impl RelocatedData {
    pub fn find() -> Option<Self> {
        Some(Self(inner(&segment(libc::PT_GNU_RELRO, PF_R)?, page())))
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// A fork copies a table entry for each of these pages, but maps a file's only when it reads them.
    pub fn move_into_file(self) -> io::Result<()> {
        let (place, size) = (self.0.start as *mut libc::c_void, self.size());
        let mut copy = File::from(memfd_create("relocated", MemfdFlags::CLOEXEC)?);
        // SAFETY: these pages are readable and never change, and the same bytes take their place.
        unsafe {
            copy.write_all(std::slice::from_raw_parts(place.cast(), size))?;
            let there = MAP_PRIVATE | libc::MAP_FIXED;
            checked(libc::mmap(place, size, PROT_READ, there, copy.as_raw_fd(), 0) as isize)?;
        }
        Ok(())
    }
}

/// The machine code.
pub(crate) struct Code(Range<usize>);

impl Code {
    pub fn find() -> Option<Self> {
        segment(PT_LOAD, PF_R | PF_X).map(Self)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Unoptimised code is spread so thinly that nearly every function which a fork calls costs it
    /// a page fault. Huge pages it inherits, for one table entry each.
    pub fn move_into_huge_pages(self) -> io::Result<()> {
        let pages = inner(&(self.earliest_start()..self.0.end), HUGE_PAGE);
        let (size, room) = (pages.len(), pages.len() + HUGE_PAGE);
        let (writable, private) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
        // SAFETY: the pages are readable and never change. The copy lies within the new mapping,
        // and takes their place in one step.
        unsafe {
            let spare = libc::mmap(std::ptr::null_mut(), room, writable, private, -1, 0);
            checked(spare as isize)?;
            let copy = spare.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
            let moved = (|| {
                checked(libc::madvise(copy, size, libc::MADV_HUGEPAGE))?;
                libc::memcpy(copy, pages.start as *const _, size);
                // The advice may have been ignored, and small pages would make each fork dearer.
                checked(libc::madvise(copy, size, MADV_COLLAPSE))?;
                checked(libc::mprotect(copy, size, PROT_READ | PROT_EXEC))?;
                let there = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
                checked(libc::mremap(copy, size, size, there, pages.start) as isize)
            })();
            libc::munmap(spare, room);
            moved.map(drop)
        }
    }

    /// The tests' own code comes first, so the constants before it may fill up its huge page.
    /// The first page stays the file's, since backtraces find the executable by it.
    fn earliest_start(&self) -> usize {
        let (start, page) = (self.0.start - self.0.start % HUGE_PAGE, page());
        let reaches_code = |constants: &Range<usize>| {
            let gap = inner(&(constants.end..self.0.start), page);
            let unless_taken = MAP_PRIVATE | MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
            // SAFETY: it replaces nothing.
            let fill = || unsafe {
                libc::mmap(gap.start as *mut _, gap.len(), PROT_READ, unless_taken, -1, 0).addr()
            };
            gap.is_empty() || fill() == gap.start
        };
        let constants = segment(PT_LOAD, PF_R).filter(|constants| constants.start < start);
        if constants.as_ref().is_some_and(reaches_code) { start } else { self.0.start }
    }
}

/// From Linux 6.1 on. musl's bindings lack the name.
const MADV_COLLAPSE: i32 = 25;
