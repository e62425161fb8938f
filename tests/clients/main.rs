//! Real clients of AWS, GraphQL, gRPC and WebSockets, unmodified.
#![cfg(target_os = "linux")]

mod python;
mod rust;
#[path = "../support/mod.rs"]
mod support;
