//! The switch check, through the command and from Rust tests.
#![cfg(target_os = "linux")]

mod command;
mod from_rust;
mod libraries;
mod options;
#[path = "../support/mod.rs"]
mod support;
