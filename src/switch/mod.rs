//! The switch check: runs code under every value of its dry-run variable, and judges it by its effects.

mod output;
mod plan;
mod table;

pub(crate) use plan::{Plan, Role};
pub(crate) use table::{Breach, Table, Trial};
