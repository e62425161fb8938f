//! The tests that the drivers run, in a module named after each driver. Many must fail.
//!
//! They share one executable because each one that holds a `#[dry_test]` takes some 60 MB.
#![cfg(target_os = "linux")]

mod audit;
mod channels;
mod clients;
mod databases;
mod ending;
mod fetch;
mod files;
mod lifecycle;
mod network;
mod reports;
mod sinks;
mod sqlite;
mod switch;
mod variables;

use std::path::{Path, PathBuf};

/// A path in the made-up package, where the driver leaves what a case needs.
fn package(relative: &str) -> PathBuf {
    Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).join(relative)
}
