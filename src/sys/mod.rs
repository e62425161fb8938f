//! Every `unsafe` block of the crate, each with its reason.
#![allow(unsafe_code)]

mod code;
mod constructor;
#[cfg(target_os = "linux")]
mod linux;

pub(crate) use code::{CodeOffset, TestOffset};
pub use constructor::Test;
pub(crate) use constructor::{LaterConstructors, registered};
#[cfg(target_os = "linux")]
pub(crate) use linux::*;

#[cfg(not(target_os = "linux"))]
pub(crate) fn thread_id() -> i32 {
    0
}

/// Only the kernel guard waits for them.
#[cfg(not(target_os = "linux"))]
pub(crate) fn has_other_threads(_joined: i32) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn arguments() -> &'static [std::ffi::OsString] {
    static ARGUMENTS: std::sync::LazyLock<Vec<std::ffi::OsString>> =
        std::sync::LazyLock::new(|| std::env::args_os().collect());
    &ARGUMENTS
}
