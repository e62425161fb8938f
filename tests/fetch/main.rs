//! `fetch` and `keys` grants, recording and replay, against a decoy production.
#![cfg(target_os = "linux")]

mod api;
mod billing;
mod grants;
mod keys;
mod recording;
#[path = "../support/mod.rs"]
mod support;
