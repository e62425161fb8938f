//! Just enough of SQL to find a statement's ends and its words. The server judges all the rest.

// Each engine uses its own dialect.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod tokens;

pub(crate) use tokens::{Dialect, Kind, Token, tokens};
