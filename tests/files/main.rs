//! How the guard treats files that are neither plainly real nor plainly scratch.
#![cfg(target_os = "linux")]

mod cargo;
mod machine_temp;
mod programs;
mod real_changes;
mod real_programs;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod troubles;

use support::Lab;
use support::under::Under;

/// The command succeeds, and the guard passes it with the same output.
#[track_caller]
fn runs_as_unguarded(lab: &Lab, command: &[&str]) {
    let control = Under::Nothing.run(lab, command);
    control.has_status(0);
    Under::Run.run(lab, command).has_status(0).says(&control.text);
}
