//! What a process gets of the real variables and credential files, and what grants open.
#![cfg(target_os = "linux")]

mod config;
mod credential_files;
mod dotenv;
mod environment;
mod grants;
mod redaction;
mod seeded;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use support::{Lab, subject};

const SUBJECT: &str = "variable_cases";
/// Only its name or its place marks it as a secret.
const KEY: &str = "made-up-1412";

/// How a script is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Unguarded,
    Run,
    Seal,
    /// The subject's test of this name.
    Test(&'static str),
}

const PLAIN: Way = Way::Test("plain");
const GUARDED: Way = Way::Test("guarded");

impl Way {
    fn script(self, lab: &Lab, script: &str) -> Command {
        let script = lab.write("package/script.sh", script);
        let mut command = match self {
            Self::Unguarded => lab.command("sh"),
            Self::Run => lab.dry_test(&["run", "--", "sh"]),
            Self::Seal => lab.dry_test(&["seal", "--", "sh"]),
            Self::Test(name) => {
                let mut command = lab.command(subject(SUBJECT));
                command.args(["--exact", "--nocapture", name]);
                return command;
            }
        };
        command.arg(script);
        command
    }
}

/// A grant to every test and command.
fn grant(lab: &Lab, keys: &str) {
    lab.write("package/dry-test.toml", &format!("[[grant]]\nreason = 'a test'\n{keys}"));
}

/// Shell that prints whether its input holds [`KEY`], which redaction would hide.
const SAYS_IF_KEY: &str = "{ grep -q made-up-14'1'2 && echo got the key || echo no key; }";
