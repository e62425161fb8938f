//! Signals, tracers, namespaces and users: programs behave as they do unguarded.
#![cfg(target_os = "linux")]

mod before_main;
mod interrupts;
mod machines;
mod namespaces;
#[path = "../support/mod.rs"]
mod support;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use support::under::Under;
use support::{Lab, run};

/// Compiles C with the compiler that Rust links with.
fn compile(lab: &Lab, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let (source, output) = (lab.write(&format!("{name}.c"), source), lab.path(name));
    let mut compiler = lab.command("cc");
    run(compiler.args(["-w", "-pthread"]).args(flags).arg(source).arg("-o").arg(&output))
        .has_status(0);
    output
}

fn probe(lab: &Lab) -> PathBuf {
    compile(lab, "probe", include_str!("probe.c"), &[])
}

/// Checks that a case of probe.c prints this, whatever it runs under.
#[track_caller]
fn probe_prints(case: &str, expected: &str) {
    let lab = Lab::new();
    let probe = probe(&lab);
    for under in Under::ALL {
        // In an orphaned process group, as a CI job may have, the kernel hangs up a stopped child.
        let output = under.command(&lab, &probe).arg(case).process_group(0).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "under {under:?}: {said}");
        assert!(output.status.success(), "under {under:?}: {said}");
    }
}
