//! Work that the fork server does once, so that each test does less. It pays only for many tests.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use crate::sys::{Segment, move_into_huge_pages};

const FEWEST_TESTS: usize = 32;
/// Copying this much takes about as long as one test gains.
const BYTES_FOR_EACH_TEST: usize = 128 << 10;
/// A copy takes memory of its own.
const LARGEST_COPY: usize = 64 << 20;
/// Less is worth taking along, but not a huge page of its own.
const SMALLEST_COPY: usize = 1 << 20;
/// About what huge pages save a suite for each short test. An empty one gains half as much, and one
/// that uses an HTTP client twice.
const GAIN: Duration = Duration::from_micros(120);
/// std's own. Leaving it to std would fix the size before a test has set `RUST_MIN_STACK`.
const USUAL_STACK: usize = 2 << 20;

/// A step that fails only costs time.
pub(super) fn warm_up(tests: usize) {
    if tests < FEWEST_TESTS {
        return;
    }
    let largest = LARGEST_COPY.min(tests * BYTES_FOR_EACH_TEST);
    let segments = [Segment::code(), Segment::relocated_data()].into_iter().flatten();
    let segments: Vec<_> = segments.filter(|segment| segment.size() <= largest).collect();
    let thread = || thread::Builder::new().stack_size(USUAL_STACK);
    if segments.iter().any(|segment| segment.size() >= SMALLEST_COPY) {
        let _ = move_into_huge_pages(&segments, thread(), GAIN * tests as u32);
    }
    // The first leaves a stack and a heap for each body's thread, and the second binds the symbols
    // that reusing them takes.
    for _ in 0..2 {
        let _ = thread().spawn(|| drop(black_box(Box::new(0)))).map(|running| running.join());
    }
}
