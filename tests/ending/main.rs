//! When a guarded job ends, and what becomes of its output and descriptors.
#![cfg(target_os = "linux")]

mod descriptors;
mod output;
#[path = "../support/mod.rs"]
mod support;
mod threads;

use std::process::Command;

use support::Lab;
use support::seccomp;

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
        seccomp::failing(seccomp::KERNEL_GUARD, libc::ENOSYS, || test(&lab));
    }
}
