//! The switch check: runs code under every value of its dry-run switch, and judges it by its effects.

mod boolean;
mod carrier;
mod check;
mod output;
mod plan;
mod rules;
mod table;

pub(crate) use carrier::Carrier;
pub(crate) use check::check;
pub(crate) use plan::{Error, Leeway, Plan};
pub(crate) use table::{Breach, Role, Table, Trial};
