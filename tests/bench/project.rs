//! The throwaway package that holds both sides' tests.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use crate::support::{ROOT, built, cargo, run};

pub const DRY_TEST: &str = concat!("dry-test = { path = '", env!("CARGO_MANIFEST_DIR"), "' }");
/// The peers are a feature, so that theirs do not change how our side's dependencies are built.
const PEERS: &str = "
rustls = { version = '0.23', default-features = false, features = ['ring'] }
ureq = { version = '3', default-features = false, features = ['rustls-no-provider'] }
[dependencies]
httpmock = { version = '0.9', features = ['https', 'record'], optional = true }
sealed_test = { version = '1.1', optional = true }
tokio = { version = '1', features = ['rt'], optional = true }
wiremock = { version = '0.6', optional = true }
[features]
peers = ['httpmock', 'sealed_test', 'tokio', 'wiremock']
";

pub static PACKAGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let package = package("suites", &format!("{DRY_TEST}{PEERS}"));
    write(&package.join("tests/common/mod.rs"), include_str!("project/common.rs"));
    package
});

pub static COMMAND: LazyLock<PathBuf> = LazyLock::new(|| {
    built(
        cargo().args(["build", "--release", "-pdry-test", "--features=cli"]).current_dir(ROOT),
        "dry-test",
    )
});

pub fn package(name: &str, dependencies: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench").join(name);
    // Cargo compiles a path dependency incrementally, and one from a registry not.
    let profile = "[profile.dev.package.'*']\nincremental = false";
    let manifest = format!(
        "[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n{profile}\n[dev-dependencies]\n{dependencies}"
    );
    write(&folder.join("Cargo.toml"), &manifest);
    write(&folder.join("src/lib.rs"), "");
    folder
}

/// Leaves a file alone that is as wanted, so that cargo does not build it again.
pub fn write(file: &Path, content: &str) {
    if !fs::read(file).is_ok_and(|old| old == content.as_bytes()) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }
}

/// A test file with `count` copies of one test.
#[derive(Clone, Copy)]
pub struct Suite<'a> {
    pub package: &'a LazyLock<PathBuf>,
    pub name: &'a str,
    pub count: usize,
    pub attribute: &'a str,
    pub signature: &'a str,
    pub body: &'a str,
    pub items: &'a str,
    pub needs_peers: bool,
}

impl Suite<'_> {
    pub fn target(&self) -> String {
        format!("{}_{}", self.name, self.count)
    }

    pub fn source(&self) -> String {
        let is_sealed_test = self.attribute.starts_with("sealed_test");
        let import = if is_sealed_test { "use sealed_test::prelude::*;" } else { "" };
        let tests = (0..self.count).map(|number| {
            let Self { attribute, signature, body, .. } = self;
            format!(
                "#[{attribute}] {} {{ {body} }}\n",
                signature.replace("NAME", &format!("t{number}"))
            )
        });
        format!("#![allow(unused)]\n{import}\n{}\n{}", self.items, tests.collect::<String>())
    }

    pub fn file(&self) -> PathBuf {
        self.package.join(format!("tests/{}.rs", self.target()))
    }

    pub fn cargo(&self, words: &[&str]) -> Command {
        let mut cargo = cargo();
        cargo
            .args(words)
            .args(["--test", &self.target()])
            .args(self.needs_peers.then_some("--features=peers"))
            .current_dir(&**self.package);
        cargo
    }

    pub fn binary(&self) -> PathBuf {
        static BUILT: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
        let build = || {
            write(&self.file(), &self.source());
            built(&mut self.cargo(&["test", "--no-run"]), &self.target())
        };
        BUILT.lock().unwrap().entry(self.target()).or_insert_with(build).clone()
    }

    /// nextest's own figure, which leaves out cargo's look at the sources.
    pub fn time_under_nextest(&self, variables: &[(&str, &str)]) -> Duration {
        self.binary();
        let ran = run(self.cargo(&["nextest", "run"]).envs(variables.iter().copied()));
        let summary = ran.has_status(0).text.split_once("Summary [").unwrap().1;
        Duration::from_secs_f64(summary.split_once("s]").unwrap().0.trim().parse().unwrap())
    }

    /// As cargo would run it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.binary());
        command
            .arg("--quiet")
            .current_dir(&**self.package)
            .env("CARGO_MANIFEST_DIR", &**self.package);
        command
    }
}
