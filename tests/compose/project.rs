//! A throwaway cargo project, and what its tests reported.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Lab, ROOT, Ran, has_programs, run};

/// Its last table is the same for every project, so that the crates in it are built once.
const MANIFEST: &str = include_str!("dependencies/Cargo.toml");

#[derive(Clone, Copy, Debug)]
pub enum Runner {
    Cargo,
    Nextest,
}

impl Runner {
    /// If not, the calling test is skipped visibly.
    pub fn is_installed(self) -> bool {
        matches!(self, Self::Cargo) || has_programs(&["cargo-nextest"])
    }
}

pub struct Project {
    pub lab: Lab,
    /// Cargo tells the projects in the shared target folder apart by this alone.
    pub name: String,
}

impl Project {
    /// A package that is named after the calling test.
    pub fn new() -> Self {
        Self::in_folder(".", "2024")
    }

    /// A workspace whose one member is `folder`.
    pub fn in_folder(folder: &str, edition: &str) -> Self {
        let name = std::thread::current().name().unwrap().replace("::", "-").to_lowercase();
        let project = Self { lab: Lab::new(), name };
        let workspace = format!("[workspace]\nmembers = [{folder:?}]\nresolver = \"3\"\n");
        let (_, dependencies) = MANIFEST.split_once("[dev-dependencies]").unwrap();
        let package = format!(
            "[package]\nname = {:?}\nedition = {edition:?}\n[dev-dependencies]{dependencies}\
             dry-test = {{ path = {ROOT:?}, default-features = false, features = [\"rstest\"] }}\n",
            project.name
        );
        match folder {
            "." => project.write("Cargo.toml", &(workspace + &package)),
            _ => project
                .write("Cargo.toml", &workspace)
                .write(&format!("{folder}/Cargo.toml"), &package),
        };
        fs::copy(format!("{ROOT}/Cargo.lock"), project.path("Cargo.lock")).unwrap();
        project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.lab.path("package").join(relative)
    }

    pub fn write(&self, relative: &str, content: &str) -> &Self {
        self.lab.write(&format!("package/{relative}"), content);
        self
    }

    /// Copies a file of `sources/` to `relative`.
    pub fn add(&self, source: &str, relative: &str) -> &Self {
        let content = fs::read_to_string(format!("{ROOT}/tests/compose/sources/{source}")).unwrap();
        self.write(relative, &content)
    }

    /// Its target folder lies outside the project, as a custom one does.
    pub fn cargo(&self, args: &[&str]) -> Command {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compose");
        let mut cargo = self.lab.project_command(env!("CARGO"), &target);
        cargo.args(args);
        cargo
    }

    /// Every test on eight threads. `args` are those that libtest and nextest share.
    pub fn tests(&self, runner: Runner, args: &[&str]) -> Command {
        let mut cargo = self.cargo(match runner {
            Runner::Cargo => &["test", "--tests", "--no-fail-fast", "--", "--test-threads=8"],
            Runner::Nextest => &["nextest", "run", "--no-fail-fast", "--test-threads=8", "--"],
        });
        cargo.args(args);
        cargo
    }

    pub fn test(&self, runner: Runner, args: &[&str]) -> Ran {
        run(&mut self.tests(runner, args))
    }
}

/// The names of the tests with each verdict, sorted. One that ran twice is listed twice.
#[derive(Debug, Default, PartialEq)]
pub struct Verdicts {
    pub passed: Vec<String>,
    pub failed: Vec<String>,
}

impl Verdicts {
    pub fn of(ran: &Ran) -> Self {
        let mut verdicts = Self::default();
        // nextest indents libtest's lines, and lists the failures again after its summary.
        for line in ran.text.lines().take_while(|line| !line.trim_start().starts_with("Summary ["))
        {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["test", name, .., "...", "ok"] if line.starts_with("test") => {
                    verdicts.passed.push(name.into())
                }
                ["test", name, .., "...", "FAILED"] if line.starts_with("test") => {
                    verdicts.failed.push(name.into())
                }
                ["PASS", .., name] => verdicts.passed.push(name.into()),
                ["FAIL", .., name] => verdicts.failed.push(name.into()),
                _ => {}
            }
        }
        verdicts.passed.sort();
        verdicts.failed.sort();
        verdicts
    }

    /// Tests in a module `fails` must fail, and all others pass.
    #[track_caller]
    pub fn assert_as_named(ran: &Ran, passed: usize, failed: usize) {
        let verdicts = Self::of(ran);
        let must_fail = |name: &String| name.starts_with("fails::");
        let is_right =
            verdicts.failed.iter().all(must_fail) && !verdicts.passed.iter().any(must_fail);
        assert!(is_right, "{}", ran.text);
        assert_eq!(
            (verdicts.passed.len(), verdicts.failed.len()),
            (passed, failed),
            "{}",
            ran.text
        );
    }
}
