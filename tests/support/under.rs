//! Runs one program unguarded, guarded or sealed, so that a test can compare the three.

use std::path::Path;
use std::process::Command;

use super::{Lab, Ran, run};

/// Debian's own. One from `PATH` may be a version manager's script, which has effects of its own.
pub const PYTHON: &str = "/usr/bin/python3";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Under {
    Nothing,
    /// `dry-test run`
    Run,
    /// `dry-test seal`
    Seal,
}

impl Under {
    pub const ALL: [Self; 3] = [Self::Nothing, Self::Run, Self::Seal];

    pub fn command(self, lab: &Lab, program: impl AsRef<Path>) -> Command {
        let mut command = match self {
            Self::Nothing => return lab.command(program),
            Self::Run => lab.dry_test(&["run", "--timeout=5m", "--"]),
            Self::Seal => lab.dry_test(&["seal", "--"]),
        };
        command.arg(program.as_ref());
        command
    }

    /// Runs a program, which is the first word.
    pub fn run(self, lab: &Lab, words: &[&str]) -> Ran {
        run(self.command(lab, words[0]).args(&words[1..]))
    }

    pub fn shell(self, lab: &Lab, script: &str) -> Ran {
        self.run(lab, &["dash", "-c", script])
    }

    /// The script finds `socket` imported.
    pub fn python(self, lab: &Lab, script: &str) -> Ran {
        self.run(lab, &[PYTHON, "-c", &format!("import socket\n{script}")])
    }
}
