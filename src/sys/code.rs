//! Finds the code that another process of the same executable has named.

use std::fs;
use std::process::ExitCode;

use super::constructor::test_at;
use crate::model::Code;

/// A fixed function. Address randomisation does not change the distance from it to another.
fn origin() -> usize {
    offset_of as *const () as usize
}

pub(crate) fn offset_of(function: fn()) -> usize {
    (function as usize).wrapping_sub(origin())
}

/// Gives `None` if this executable has no such code.
pub(crate) fn call(code: Code) -> Option<ExitCode> {
    match code {
        Code::Test(index) => test_at(index).map(|test| (test.body)()),
        Code::Function(offset) => {
            // SAFETY: only a switch trial has an offset, and only the kernel backend runs those. It
            // serves a process only if its executable is the very file that this one was forked from.
            unsafe { function_at(offset) }?();
            Some(ExitCode::SUCCESS)
        }
    }
}

/// Gives `None` unless the offset leads into this executable's code.
///
/// # Safety
/// The offset comes from [`offset_of`], in a process of this same executable file.
unsafe fn function_at(offset: usize) -> Option<fn()> {
    let address = origin().wrapping_add(offset);
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let is_ours = file_with_code_at(&maps, address)? == file_with_code_at(&maps, origin())?;
    // SAFETY: as the caller promises, a function of this type begins there.
    is_ours.then(|| unsafe { std::mem::transmute::<*const (), fn()>(address as *const ()) })
}

/// The device and inode of the file whose code is mapped at `address`.
fn file_with_code_at(maps: &str, address: usize) -> Option<(&str, &str)> {
    maps.lines().find_map(|line| {
        let [range, rights, _, device, inode, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (start, end) = range.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        (range.contains(&address) && rights.contains('x')).then_some((device, inode))
    })
}
