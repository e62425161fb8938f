//! Every `unsafe` block of the crate, each with its reason.
#![allow(unsafe_code)]

mod code;
mod constructor;
#[cfg(target_os = "linux")]
mod linux;

pub(crate) use code::CodeOffset;
pub use constructor::Test;
pub(crate) use constructor::{LaterConstructors, registered};
#[cfg(target_os = "linux")]
pub(crate) use linux::*;
