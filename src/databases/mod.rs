//! Throwaway databases on real engines. Each `[[database]]` is prepared once as a template, every
//! test gets a copy, and what the test changes there becomes its effects.

// Each engine uses its own part of what is shared here.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod effects;
mod engine;
mod error;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod preparation;
#[cfg(feature = "__servers")]
mod private_server;
#[cfg(feature = "redis")]
mod redis;
mod setup;
mod slots;
pub(crate) mod sqlite;
mod templates;
mod tracked;

pub(crate) use engine::Access;
pub(crate) use error::Error;
pub(crate) use preparation::Preparation;
pub(crate) use templates::Templates;
pub(crate) use tracked::{Judge, Tracked};
