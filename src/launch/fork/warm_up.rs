//! Work that the fork server does once, so that each test does less. It pays only for many tests.

use std::hint::black_box;
use std::thread;

use crate::sys::{Code, RelocatedData};

const FEWEST_TESTS: usize = 32;
/// Copying code takes as long as one test gains on this much of it.
const CODE_FOR_EACH_TEST: usize = 128 << 10;
/// The copy takes memory of its own.
const MOST_CODE: usize = 64 << 20;
/// Less is copied faster than it is faulted in. A suite's lists of tests make it grow.
const LEAST_RELOCATED: usize = 1 << 20;
/// std's own. Leaving it to std would fix the size before a test has set `RUST_MIN_STACK`.
const USUAL_STACK: usize = 2 << 20;

/// A step that fails only costs time.
pub(super) fn warm_up(tests: usize) {
    if tests < FEWEST_TESTS {
        return;
    }
    let most_code = MOST_CODE.min(tests * CODE_FOR_EACH_TEST);
    if let Some(code) = Code::find().filter(|code| code.size() <= most_code) {
        let _ = code.move_into_huge_pages();
    }
    if let Some(data) = RelocatedData::find().filter(|data| data.size() >= LEAST_RELOCATED) {
        let _ = data.move_into_file();
    }
    // The first leaves a stack and a heap for each body's thread, and the second binds the symbols
    // that reusing them takes.
    for _ in 0..2 {
        let thread = thread::Builder::new().stack_size(USUAL_STACK);
        let _ = thread.spawn(|| drop(black_box(Box::new(0)))).map(|running| running.join());
    }
}
