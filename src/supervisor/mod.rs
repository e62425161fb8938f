//! Puts the parts together. The supervisor stays outside the seal, is the ancestor of everything
//! that runs, and owns the sinks, the audits and the exit status.

mod audits;
mod clients;
mod job;
mod kept;
#[cfg(target_os = "linux")]
mod kernel;
mod output;
mod piped;
mod plain_tests;
mod portable;
mod refusals;
mod run;
mod seal;
mod secrets;
mod session;
mod test_binary;
mod variables;

pub use test_binary::start;
#[cfg(feature = "cli")]
pub(crate) use {
    audits::AUDITED_VARIABLE,
    job::Runner,
    plain_tests::TestBinary,
    refusals::REFUSALS_FOLDER,
    run::Run,
    seal::{Sealing, seal},
    test_binary::act_as_stub_if_asked,
    variables::Sorted,
};

use crate::lock;

/// Bad usage or configuration, no guard, or an audit that could not read.
pub(crate) const STATUS_TROUBLE: i32 = 2;
/// Effects or changes were found.
pub(crate) const STATUS_EFFECTS: i32 = 1;

/// Puts what was being done in front of an error.
fn context<E: std::fmt::Display>(doing: &str) -> impl FnOnce(E) -> String {
    move |error| format!("{doing}: {error}")
}
