//! Every `unsafe` block of the crate, each with its reason.
#![allow(unsafe_code)]

mod code;
mod constructor;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
mod platform;

pub(crate) use code::{call, offset_of};
pub use constructor::Test;
pub(crate) use constructor::{index_of, registered};
pub(crate) use platform::*;
