//! What reports show of an effect's content, and clients that bring their own roots.
#![cfg(target_os = "linux")]

mod content;
#[path = "../support/mod.rs"]
mod support;
mod trust;

use std::process::Command;

use support::Lab;

/// `dry-test run` on a shell script.
fn guarded(lab: &Lab, options: &[&str], script: &str) -> Command {
    let mut command = lab.dry_test(&["run"]);
    command.args(options).args(["--", "sh", "-ec", script]);
    command
}
