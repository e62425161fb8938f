//! Prove that code had no side effects.

#[cfg(feature = "harness")]
pub mod audit;
#[cfg(feature = "harness")]
mod effect;
#[cfg(feature = "harness")]
mod handle;
#[cfg(feature = "harness")]
mod policy;
#[cfg(feature = "harness")]
mod report;
#[cfg(feature = "harness")]
mod secret;
#[cfg(feature = "harness")]
mod sinks;
#[cfg(feature = "harness")]
mod wire;

#[cfg(feature = "harness")]
pub use {
    handle::{Command, Http, HttpRule, Mail, MailRule},
    policy::stubs::{Response, Times},
    wire::sinks::{Attachment, Invocation, Message, Request},
};
