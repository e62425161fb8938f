//! How the guard treats files that are neither plainly real nor plainly scratch.
#![cfg(target_os = "linux")]

mod caches;
mod cargo;
mod copies;
mod defaults;
mod machine_temp;
mod missed;
mod programs;
mod real_changes;
mod real_programs;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod troubles;

use support::under::Under;
use support::{Lab, Ran, run};

/// Runs a script under `dry-test run` with these options, which hold no spaces of their own.
fn command(lab: &Lab, options: &str, script: &str) -> Ran {
    let mut command = lab.dry_test(&["run"]);
    run(command.args(options.split_whitespace()).args(["--", "sh", "-ec", script]))
}

/// Runs a script in one of the cases that take one.
fn in_case(lab: &Lab, case: &str, script: &str) -> Ran {
    lab.write("package/script", script);
    run(&mut lab.case(case))
}

/// The command succeeds, and the guard passes it with the same output.
#[track_caller]
fn runs_as_unguarded(lab: &Lab, command: &[&str]) {
    let control = Under::Nothing.run(lab, command);
    control.has_status(0);
    Under::Run.run(lab, command).has_status(0).says(&control.text);
}
