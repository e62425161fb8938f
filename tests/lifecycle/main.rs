//! How guarded tests start and end: their options, their output, and what happens when something
//! around them breaks.
#![cfg(target_os = "linux")]

mod endings;
mod faults;
mod in_a_row;
mod load;
mod options;
mod portable;
mod programs;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::process::Command;

use support::{Lab, Ran};

const KEY: &str = "decoy-key-5f1c9a7e";

fn case(lab: &Lab, name: &str) -> Command {
    let mut command = lab.case(name);
    command.env("DECOY_API_KEY", KEY);
    command
}

/// Runs one case, and checks that it leaves no folder behind.
fn run_case(lab: &Lab, name: &str) -> Ran {
    let ran = support::run(&mut case(lab, name));
    assert!(is_tidy(lab), "{}", ran.text);
    ran
}

fn is_tidy(lab: &Lab) -> bool {
    fs::read_dir(lab.path("tmp")).unwrap().next().is_none()
}

/// The process ids that a case printed after `label`.
fn ids_after(label: &str, text: &str) -> Vec<i32> {
    let (_, rest) =
        text.split_once(label).unwrap_or_else(|| panic!("{label:?} is missing from:\n{text}"));
    rest.lines().next().unwrap().split_whitespace().map(|id| id.parse().unwrap()).collect()
}

fn is_alive(process: i32) -> bool {
    fs::read_to_string(format!("/proc/{process}/status"))
        .is_ok_and(|status| !status.contains("State:\tZ"))
}
