//! A dry-run switch that cannot be misread, and one door for every write.
//!
//! This module is for production code. With `default-features = false` it is all that the crate
//! holds, and it depends on nothing.
//!
//! ```
//! use dry_test::mode::{Gate, Mode, Permit, Writer};
//!
//! struct Billing {
//!     key: String,
//! }
//!
//! impl Writer for Billing {
//!     type Record = String;
//!     type Error = std::env::VarError;
//!
//!     fn write(&mut self, permit: Permit<'_, String>) -> Result<(), Self::Error> {
//!         // Send `permit.record()` with `self.key`, marked with `permit.canary()` if there is one.
//!         Ok(())
//!     }
//! }
//!
//! let mode: Mode = "dry".parse()?; // or `Mode::from_env("AGENT_MODE")?`
//! let gate = Gate::builder(mode).build(|| Ok(Billing { key: std::env::var("BILLING_KEY")? }))?;
//! let summary = gate.run(&["move ann to pro".to_owned()])?;
//! assert!(summary.to_string().starts_with("dry run: would write 1 record"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod error;
mod gate;
mod plan;
mod summary;
mod switch;
#[cfg(test)]
mod tests;
mod ugly;
mod writer;

pub use builder::GateBuilder;
pub use error::{Refusal, RunError};
pub use gate::Gate;
pub use plan::{Digest, DigestError, Plan, Record};
pub use summary::Summary;
pub use switch::{Flow, Mode, SwitchError};
pub use ugly::UGLY_VALUES;
pub use writer::{AsyncWriter, Permit, Writer};
