//! Prove that code had no side effects.

#[cfg(feature = "harness")]
pub mod audit;
#[cfg(feature = "harness")]
mod effect;
#[cfg(feature = "harness")]
mod policy;
#[cfg(feature = "harness")]
mod report;
#[cfg(feature = "harness")]
mod wire;
