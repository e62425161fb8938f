//! Moves the parts of this executable that never change into huge pages.
//!
//! A fork inherits no mapping of a file's pages, and unoptimised code is spread so thinly that nearly
//! every function it calls costs a page fault. For relocated data it copies a table entry a page.
//! A huge page it inherits for one entry.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, thread};

use libc::{PF_R, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_GNU_RELRO, PT_LOAD};

use super::checked;
use crate::lock;

const HUGE_PAGE: usize = 2 << 20;
/// From Linux 6.1 on.
const MADV_COLLAPSE: i32 = 25;

fn at(address: usize) -> *mut c_void {
    with_exposed_provenance_mut(address)
}

/// Whole pages of this executable that are readable and never change.
pub(crate) struct Segment {
    pages: Range<usize>,
    protection: i32,
}

impl Segment {
    /// With the constants before it, if those fill its first huge page. Only a whole one is cheap.
    pub fn code() -> Option<Self> {
        let Range { start, end } = Self::pages_of(PT_LOAD, PF_R | PF_X)?;
        let earlier = start - start % HUGE_PAGE;
        let is_filled = Self::pages_of(PT_LOAD, PF_R)
            .is_some_and(|constants| constants.contains(&earlier) && constants.end == start);
        let start = if is_filled { earlier } else { start };
        Some(Self { pages: start..end, protection: PROT_READ | PROT_EXEC })
    }

    pub fn relocated_data() -> Option<Self> {
        Some(Self { pages: Self::pages_of(PT_GNU_RELRO, PF_R)?, protection: PROT_READ })
    }

    /// Rounded as the loader does when it protects them.
    fn pages_of(kind: u32, flags: u32) -> Option<Range<usize>> {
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
        let end = if kind == PT_LOAD { end.next_multiple_of(page) } else { end - end % page };
        Some(start - start % page..end).filter(|pages| !pages.is_empty())
    }

    pub fn size(&self) -> usize {
        self.pages.len()
    }
}

/// Every byte stays as it was, and private to each fork. Each segment moves whole or not at all.
///
/// `helper` shares the copying, and has ended on return. They give up once the rest is set to take
/// longer than `limit`: a virtual machine that hands its free memory back to the host needs
/// milliseconds for each new huge page.
pub(crate) fn move_into_huge_pages(
    segments: &[Segment],
    helper: thread::Builder,
    limit: Duration,
) -> io::Result<()> {
    let copy = HugeCopy::new(segments)?;
    let (started, count) = (Instant::now(), copy.places.len() as u32);
    let unfilled = Mutex::new(copy.places.iter());
    let next = || lock(&unfilled).next();
    let fill = || {
        while let Some(&place) = next() {
            copy.fill(place)?;
            let left = lock(&unfilled).len() as u32;
            if started.elapsed() * left > limit * (count - left) {
                return Err(io::Error::from(io::ErrorKind::TimedOut));
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let helper = helper.spawn_scoped(scope, fill)?;
        fill().and(helper.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
    })?;
    segments.iter().try_for_each(|Segment { pages, protection }| {
        let (from, size) = (copy.of(pages.start), pages.len());
        // No gap is left behind, which something else could take before the room is given up.
        let there = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP;
        // SAFETY: every huge page has been filled, so this replaces the same bytes, in one step.
        unsafe {
            checked(libc::mprotect(from, size, *protection))?;
            checked(libc::mremap(from, size, size, there, at(pages.start)) as isize).map(drop)
        }
    })
}

/// Room for every huge page that some segments reach into.
struct HugeCopy<'a> {
    segments: &'a [Segment],
    /// Where each belongs, in order.
    places: Vec<usize>,
    room: Range<usize>,
}

impl<'a> HugeCopy<'a> {
    fn new(segments: &'a [Segment]) -> io::Result<Self> {
        let reached = |Segment { pages, .. }: &Segment| {
            (pages.start - pages.start % HUGE_PAGE..pages.end).step_by(HUGE_PAGE)
        };
        let mut places: Vec<_> = segments.iter().flat_map(reached).collect();
        places.sort();
        places.dedup();
        // One more, since the room need not begin where a huge page can.
        let size = (places.len() + 1) * HUGE_PAGE;
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, and the advice changes no byte.
        unsafe {
            let room = libc::mmap(null_mut(), size, PROT_READ | PROT_WRITE, private, -1, 0);
            let start = checked(room.expose_provenance() as isize)? as usize;
            let copy = Self { segments, places, room: start..start + size };
            checked(libc::madvise(room, size, libc::MADV_HUGEPAGE)).map(|_| copy)
        }
    }

    /// Huge pages survive the move only between addresses that are equally aligned.
    fn of(&self, address: usize) -> *mut c_void {
        let number = self.places.partition_point(|&place| place <= address) - 1;
        at(self.room.start.next_multiple_of(HUGE_PAGE) + number * HUGE_PAGE + address % HUGE_PAGE)
    }

    fn fill(&self, place: usize) -> io::Result<()> {
        for Segment { pages, .. } in self.segments {
            let part = pages.start.max(place)..pages.end.min(place + HUGE_PAGE);
            if !part.is_empty() {
                // SAFETY: the part is readable, and its copy lies in the room and overlaps no other.
                unsafe { libc::memcpy(self.of(part.start), at(part.start), part.len()) };
            }
        }
        // SAFETY: it changes no byte. The earlier advice may have been ignored, and small pages
        // would make each fork dearer.
        checked(unsafe { libc::madvise(self.of(place), HUGE_PAGE, MADV_COLLAPSE) }).map(drop)
    }
}

impl Drop for HugeCopy<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing points into the room.
        unsafe { libc::munmap(at(self.room.start), self.room.len()) };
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
    fn segments_move_whole_or_not_at_all() {
        let segments = [Segment::code().unwrap(), Segment::relocated_data().unwrap()];
        let bytes = || {
            // SAFETY: the pages are readable and never change.
            segments.each_ref().map(|Segment { pages, .. }| unsafe {
                std::slice::from_raw_parts(at(pages.start).cast::<u8>(), pages.len()).to_vec()
            })
        };
        let ends_in_file = || {
            segments
                .each_ref()
                .map(|Segment { pages, .. }| [pages.start, pages.end - 1].map(is_in_file))
        };
        let before = bytes();
        let move_within = |limit| move_into_huge_pages(&segments, thread::Builder::new(), limit);
        assert!(move_within(Duration::ZERO).is_err());
        assert_eq!(ends_in_file(), [[true; 2]; 2]);
        // Whether they can move is the kernel's choice.
        let moved = move_within(Duration::from_secs(60));
        assert_eq!(ends_in_file(), [[moved.is_err(); 2]; 2]);
        assert!(bytes() == before);
    }
}
