//! How the guard treats files that are neither plainly real nor plainly scratch.
#![cfg(target_os = "linux")]

mod cargo;
mod machine_temp;
mod programs;
mod real_changes;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod troubles;

use support::{Lab, Ran, run};

const PYTHON: &str = "/usr/bin/python3";

fn guarded(lab: &Lab, command: &[&str]) -> Ran {
    run(lab.dry_test(&["run", "--timeout", "60s", "--"]).args(command))
}

fn unguarded(lab: &Lab, command: &[&str]) -> Ran {
    run(lab.command(command[0]).args(&command[1..]))
}

/// The command succeeds, and the guard passes it with the same output.
#[track_caller]
fn runs_as_unguarded(lab: &Lab, command: &[&str]) {
    let control = unguarded(lab, command);
    control.has_status(0);
    guarded(lab, command).has_status(0).says(&control.text);
}

fn text_of(lab: &Lab, relative: &str) -> String {
    lab.path(relative).display().to_string()
}

fn grant(lab: &Lab, key: &str, path: &str) {
    lab.write(
        "package/dry-test.toml",
        &format!("[[grant]]\nreason = 'a test'\n{key} = '{path}'\n"),
    );
}
