//! Throwaway databases and `query`, on real engines and with unmodified clients.
#![cfg(target_os = "linux")]

mod mysql;
mod postgres;
mod redis;
#[path = "../support/mod.rs"]
mod support;
