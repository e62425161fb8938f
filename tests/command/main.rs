//! `dry-test run`, `blocks` and `doctor`, and bad usage of every subcommand.
#![cfg(target_os = "linux")]

mod annotations;
mod blocks;
mod compatibility;
mod doctor;
mod env;
mod hints;
mod json;
mod report_files;
mod run;
mod strict;
#[path = "../support/mod.rs"]
mod support;
mod usage;

use std::process::Command;

use support::Lab;

/// `dry-test run` on a shell script.
fn guarded(lab: &Lab, options: &[&str], script: &str) -> Command {
    let mut command = lab.dry_test(&["run"]);
    command.args(options).args(["--", "sh", "-c", script]);
    command
}
