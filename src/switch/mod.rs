//! The switch check: runs code under every value of its dry-run variable, and judges it by its effects.

mod output;
mod plan;
mod table;

pub(crate) use plan::{Error, Plan};
pub(crate) use table::{Breach, Role, Table, Trial};
