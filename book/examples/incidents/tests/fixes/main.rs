//! The tests that keep each fix in place.
#![cfg(target_os = "linux")]

mod gate;
mod launcher;
mod switch;
