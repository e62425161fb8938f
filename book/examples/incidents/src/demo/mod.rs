//! Runs each incident's test three ways, each time against a fresh, made-up production.

mod production;
mod servers;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use production::LIVE_KEY;
use production::Production;
use serde_json::Value;

use crate::Result;

/// Each incident's name in the tests, and its title.
pub const INCIDENTS: [(&str, &str); 3] = [
    ("billing", "The switch that was always on"),
    ("launcher", "The dry run that resolved a live key"),
    ("colony", "The test row in the real database"),
];

/// What one test did.
#[derive(Debug)]
pub struct Outcome {
    /// Whether it ran and passed.
    pub passed: bool,
    /// All that the test binary printed.
    pub output: String,
    /// The report in that output, with fixed names for production's folder and port.
    pub report: Option<String>,
    /// What reached production.
    pub damage: Vec<String>,
}

/// The test binaries of `tests/subjects`.
pub struct Subjects {
    guarded: PathBuf,
    unguarded: PathBuf,
}

impl Subjects {
    /// Has cargo build them. The features of these packages are unified.
    pub fn build(packages: &[&str]) -> Result<Self> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["test", "--no-run", "--test=guarded", "--test=unguarded"]);
        cargo.args(packages.iter().map(|name| format!("--package={name}")));
        cargo.arg("--message-format=json-render-diagnostics");
        // Build scripts watch these, and would run again for the values that this program inherits.
        for (name, _) in env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_"]
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start))
            {
                cargo.env_remove(name);
            }
        }
        let built =
            cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output()?;
        let executable = |name: &str| {
            let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
            messages
                .map_while(|message| message.ok())
                .filter(|message| message["target"]["name"] == name)
                .find_map(|message| message["executable"].as_str().map(PathBuf::from))
                .ok_or_else(|| format!("cargo did not build the {name} tests"))
        };
        Ok(Self { guarded: executable("guarded")?, unguarded: executable("unguarded")? })
    }

    /// The broken program under a plain `#[test]`.
    pub fn unguarded(&self, incident: &str) -> Result<Outcome> {
        run(&self.unguarded, &format!("broken_{incident}"))
    }

    /// The broken program under `#[dry_test]`.
    pub fn broken(&self, incident: &str) -> Result<Outcome> {
        run(&self.guarded, &format!("broken_{incident}"))
    }

    /// The fixed program under `#[dry_test]`.
    pub fn fixed(&self, incident: &str) -> Result<Outcome> {
        run(&self.guarded, &format!("fixed_{incident}"))
    }
}

fn run(binary: &Path, test: &str) -> Result<Outcome> {
    let production = Production::new()?;
    let ran = production.command(binary).args(["--exact", test]).output()?;
    let output = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    let report = output
        .find(&format!("{test} passed its assertions"))
        .and_then(|start| output[start..].split("\nfailures:").next())
        .map(|report| realign(&production.generalise(report.trim_end())));
    let passed = ran.status.success() && output.contains("1 passed");
    Ok(Outcome { passed, output, report, damage: production.damage()? })
}

/// Lines the programs' names up again, after the text to their left has changed.
fn realign(report: &str) -> String {
    fn columns(line: &str) -> Option<(&str, &str)> {
        let is_effect = line.trim_start().starts_with(|first: char| first.is_ascii_digit());
        let (effect, program) = line.rsplit_once("  ").filter(|_| is_effect)?;
        Some((effect.trim_end(), program))
    }
    let widths = report.lines().filter_map(columns).map(|(effect, _)| effect.len());
    let width = widths.max().unwrap_or_default();
    let aligned = |line: &str| match columns(line) {
        Some((effect, program)) => format!("{effect:width$}  {program}"),
        None => line.to_owned(),
    };
    report.lines().map(aligned).collect::<Vec<_>>().join("\n")
}
