//! Puts the parts together. The supervisor stays outside the seal, is the ancestor of everything
//! that runs, and owns the sinks, the audits and the exit status.

mod audits;
mod databases;
mod defaults;
mod error;
mod fetching;
mod files;
mod given;
mod kept;
mod only_test;
mod plain_tests;
mod recording;
mod refusals;
mod requests;
mod run;
mod runner;
mod seal;
mod secrets;
mod session;
mod setup_command;
mod sorted;
mod strictness;
mod test_binary;
mod unreached;
mod variables;
mod watch;

pub use test_binary::start;
#[cfg(feature = "cli")]
pub(crate) use {
    audits::AUDITED_VARIABLE,
    error::Error,
    given::Given,
    plain_tests::TestBinary,
    refusals::REFUSALS_FOLDER,
    requests::new_runner,
    run::Run,
    runner::Runner,
    seal::{Terms, seal, seal_runner},
    sorted::Sorted,
    test_binary::act_as_stub_if_asked,
};

/// Effects or changes were found.
pub(crate) const STATUS_EFFECTS: i32 = 1;
/// Bad usage or configuration, no guard, or an audit that could not read.
pub(crate) const STATUS_TROUBLE: i32 = 2;
/// No effects, but the command itself failed.
#[cfg(feature = "cli")]
pub(crate) const STATUS_COMMAND_FAILED: i32 = 3;
