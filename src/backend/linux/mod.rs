//! The backend that has the kernel's help.

pub(crate) mod fork;
pub(crate) mod guard;
