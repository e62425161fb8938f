//! Prove that code had no side effects.

#[cfg(feature = "harness")]
mod effect;
#[cfg(feature = "harness")]
mod policy;
#[cfg(feature = "harness")]
mod wire;
