//! The switch check, through the command and from Rust tests.
#![cfg(target_os = "linux")]

mod command;
mod from_rust;
#[path = "../support/mod.rs"]
mod support;
