//! When a guarded job ends, and what becomes of its output and descriptors.
#![cfg(target_os = "linux")]

mod descriptors;
mod output;
#[path = "../support/mod.rs"]
mod support;
mod threads;

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use support::Lab;

const SUBJECT: &str = "ending_cases";

/// A bash script in which `$DRY_TEST` is the command.
fn bash(lab: &Lab, script: &str) -> Command {
    let mut bash = lab.command("bash");
    bash.args(["-c", script]).env("DRY_TEST", env!("CARGO_BIN_EXE_dry-test"));
    bash
}

#[derive(Clone, Copy, Debug)]
enum Guard {
    Kernel,
    Portable,
}

impl Guard {
    /// For the portable guard, what `test` starts finds a kernel without Landlock and seccomp.
    fn test(self, config: &str, test: impl FnOnce(&Lab) + Send) {
        let lab = Lab::new();
        if let Self::Kernel = self {
            lab.write("package/dry-test.toml", config);
            return test(&lab);
        }
        lab.write("package/dry-test.toml", &format!("guard = 'best-available'\n{config}"));
        let calls = [libc::SYS_landlock_create_ruleset, libc::SYS_seccomp];
        let filter = SeccompFilter::new(
            BTreeMap::from(calls.map(|call| (call, Vec::new()))),
            SeccompAction::Allow,
            SeccompAction::Errno(libc::ENOSYS as u32),
            std::env::consts::ARCH.try_into().unwrap(),
        );
        let program = BpfProgram::try_from(filter.unwrap()).unwrap();
        // A filter stays with its thread, and what that thread starts.
        let filtered = || seccompiler::apply_filter(&program).map(|()| test(&lab)).unwrap();
        thread::scope(|scope| scope.spawn(filtered).join().unwrap());
    }
}
