//! Prove that code had no side effects.
//!
//! A `#[dry_test]` runs in an empty scratch workspace, without credentials, with HTTP and mail led to
//! stubs. The kernel refuses the rest, for the test and every process that it starts. Any effect that
//! the test did not declare fails it, even if the code swallowed the error or cleaned up.
//!
//! ```
//! use dry_test::{Dry, dry_test};
//! # fn sync_customers() {}
//!
//! #[dry_test(env(AGENT_MODE = "dry"))]
//! fn a_dry_run_changes_nothing() {
//!     sync_customers();
//! }
//!
//! #[dry_test(env(AGENT_MODE = "live"), decoy = "BILLING_KEY")]
//! fn a_live_run_bills_and_mails(dry: Dry) {
//!     // The code keeps its real URL and mail host.
//!     dry.http().expect("POST https://api.billing.test/v1/customers/*").times(3).reply(200);
//!     dry.mail().expect().to("ann@customer.test");
//!     sync_customers();
//! }
//! ```
//!
//! The kernel guard needs Linux 5.19 or later, and no root. It stops accidents, and is no sandbox for
//! hostile code.
//!
//! | To | See |
//! |---|---|
//! | Guard a test | [`macro@dry_test`] |
//! | Declare its requests, mails and programs | [`Dry`], [`Http`], [`Mail`], [`Command`] |
//! | Give it a database of its own | [`Database`] |
//! | Keep plain tests from real credentials | [`seal!`] |
//! | Compare real data with itself | [`audit`] |
//! | Try a dry-run switch with every ugly value | [`Switch`] |
//! | Write a switch that passes | [`mode`] |
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `harness` | yes | Everything but [`mode`], which has no dependency |
//! | `tls` | yes | HTTPS and TLS mail in the stubs |
//! | `fetch` | no | `fetch` grants, which let chosen requests reach their real host |
//! | `prost` | no | Typed messages in gRPC stubs |
//! | `rstest` | yes | The `dry` fixture |
//! | `sqlite`, `postgres`, `mysql`, `redis` | no | Throwaways of that database, `query` and the audit |
//! | `cli` | no | The `dry-test` command, with every database |

#[cfg(feature = "harness")]
pub mod audit;
#[cfg(feature = "harness")]
mod backend;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "harness")]
mod client;
#[cfg(feature = "harness")]
mod config;
#[cfg(feature = "harness")]
mod databases;
#[cfg(feature = "harness")]
mod formats;
pub mod mode;
#[cfg(feature = "harness")]
mod model;
mod printable;
#[cfg(feature = "harness")]
mod protocols;
#[cfg(feature = "harness")]
mod report;
#[cfg(feature = "redis")]
mod resp;
#[cfg(feature = "harness")]
mod scratch;
#[cfg(feature = "harness")]
mod secret;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod sql;
#[cfg(feature = "harness")]
mod sqlite;
#[cfg(feature = "harness")]
mod supervisor;
#[cfg(feature = "harness")]
mod switch;
#[cfg(feature = "harness")]
mod sys;
#[cfg(feature = "harness")]
mod verdict;
#[cfg(feature = "harness")]
mod wire;

#[cfg(feature = "rstest")]
pub use client::dry;
#[cfg(feature = "harness")]
pub use {
    client::{Attachment, Invocation, Message, Request, Response},
    client::{
        Command, Database, Dry, Effects, Http, HttpRule, Mail, MailRule, Switch, SwitchReport,
    },
    config::stubs::Times,
    dry_test_macros::{dry_test, dry_test as test},
    model::{Action, Actor, Attempt, Change, Difference, Effect, Nearest},
    model::{DatabaseChange, DatabaseEffect, Statement},
};

/// A panic on one thread must not keep the others from recording what they see.
#[cfg(feature = "harness")]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Seals every plain test of this test binary, as one `#[dry_test]` in it would.
///
/// It does nothing outside a test build.
///
/// ```
/// dry_test::seal!();
/// ```
#[cfg(feature = "harness")]
#[macro_export]
macro_rules! seal {
    () => {
        #[cfg(test)]
        const _: () = {
            $crate::__register!(
                SEAL = $crate::__private::Test {
                    module: ::core::module_path!(),
                    name: "",
                    file: ::core::file!(),
                    manifest_dir: ::core::env!("CARGO_MANIFEST_DIR"),
                    options: &$crate::__private::Options::NONE,
                    body: || ::std::process::ExitCode::SUCCESS,
                    start: $crate::__private::start,
                    place: ::core::option::Option::None,
                }
            );
        };
    };
}

/// What the macros expand to.
#[cfg(feature = "harness")]
#[doc(hidden)]
pub mod __private {
    pub use dry_test_macros::__resume;

    #[cfg(feature = "cli")]
    pub use crate::cli::command_line;
    pub use crate::client::attribute::run;
    pub use crate::config::Options;
    pub use crate::supervisor::start;
    pub use crate::sys::Test;
}
