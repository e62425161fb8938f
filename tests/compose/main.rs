//! `#[dry_test]` beside other attributes and tools, in throwaway projects made from `sources/`.
#![cfg(target_os = "linux")]

mod changes;
mod errors;
mod features;
mod nextest;
mod orders;
mod project;
mod runners;
#[path = "../support/mod.rs"]
mod support;
mod tools;
