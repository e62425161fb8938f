//! Signals, tracers, namespaces and users: programs behave as they do unguarded.
#![cfg(target_os = "linux")]

mod before_main;
mod interrupts;
mod machines;
mod namespaces;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Lab, Ran, run};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Under {
    Nothing,
    Run,
    Seal,
}

impl Under {
    const ALL: [Self; 3] = [Self::Nothing, Self::Run, Self::Seal];

    fn command(self, lab: &Lab, program: impl AsRef<Path>) -> Command {
        let mut command = match self {
            Self::Nothing => return lab.command(program),
            Self::Run => lab.dry_test(&["run", "--timeout=5m", "--"]),
            Self::Seal => lab.dry_test(&["seal", "--"]),
        };
        command.arg(program.as_ref());
        command
    }

    fn shell(self, lab: &Lab, script: &str) -> Ran {
        run(self.command(lab, "dash").args(["-c", script]))
    }
}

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
        let output = under.command(&lab, &probe).arg(case).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "under {under:?}: {said}");
        assert!(output.status.success(), "under {under:?}: {said}");
    }
}
