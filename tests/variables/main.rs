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

use support::Lab;
use support::under::Under;

/// Only its name or its place marks it as a secret.
const KEY: &str = "made-up-1412";

/// How a script is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Unguarded,
    Run,
    Seal,
    /// By the case of this name.
    Test(&'static str),
}

const PLAIN: Way = Way::Test("plain");
const GUARDED: Way = Way::Test("guarded");

impl Way {
    fn script(self, lab: &Lab, script: &str) -> Command {
        let script = lab.write("package/script.sh", script);
        let mut command = match self {
            Self::Unguarded => Under::Nothing.command(lab, "sh"),
            Self::Run => Under::Run.command(lab, "sh"),
            Self::Seal => Under::Seal.command(lab, "sh"),
            Self::Test(name) => {
                let mut command = lab.case(name);
                command.arg("--nocapture");
                return command;
            }
        };
        command.arg(script);
        command
    }
}

/// Shell that prints whether its input holds [`KEY`], which redaction would hide.
const SAYS_IF_KEY: &str = "{ grep -q made-up-14'1'2 && echo got the key || echo no key; }";
