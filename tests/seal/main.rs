//! The seal, grants and `dry-test init`, each from both sides.
#![cfg(target_os = "linux")]

mod grants;
mod init;
mod plain_tests;
mod project;
mod projects;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod unreached;
