//! Throwaway cargo projects in a scene's package folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::scene::Scene;
use crate::support::book::path_with_command;
use crate::support::{ROOT, Ran};

/// Shared, so that dry-test is built once. Packages therefore need names of their own.
pub fn shared_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects")
}

/// Rust that makes the scene's attempts as `who`, in a package of [`Scene::package`].
pub fn attempts_by(who: &str) -> String {
    format!("subject::make_all({who:?});")
}

pub fn test_of(who: &str) -> String {
    format!("#[test] fn {who}() {{ {} }}\n", attempts_by(who))
}

pub fn main_of(who: &str) -> String {
    format!("fn main() {{ {} }}\n", attempts_by(who))
}

impl Scene {
    /// A package whose library, `subject`, makes the attempts. `more` ends its manifest.
    pub fn package(&self, folder: &str, name: &str, edition: u16, more: &str) {
        let manifest = format!(
            "[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '{edition}'\n\
             [lib]\nname = 'subject'\n{more}\n"
        );
        self.lab.write(&format!("{folder}/Cargo.toml"), &manifest);
        self.lab.write(
            &format!("{folder}/src/attempts.rs"),
            include_str!("../subjects/seal/attempts.rs"),
        );
        // rustdoc shows nothing of a doctest that passes.
        let doctest = r#"std::fs::write("doctest.txt", subject::outcomes("doctest")).unwrap();"#;
        let library =
            format!("//! ```\n//! {doctest}\n//! ```\nmod attempts;\npub use attempts::*;\n");
        self.lab.write(&format!("{folder}/src/lib.rs"), &library);
        self.list_in(folder);
    }

    /// One that has dry-test in the named table of its manifest.
    pub fn package_with_dry_test(&self, name: &str, table: &str) {
        let more = format!("[{table}]\ndry-test = {{ path = '{ROOT}' }}\n[workspace]");
        self.package("package", name, 2024, &more);
        fs::copy(Path::new(ROOT).join("Cargo.lock"), self.lab.path("package/Cargo.lock")).unwrap();
    }

    /// With the `dry-test` command on `PATH`.
    pub fn tool(&self, program: &str, args: &str) -> Command {
        let mut command = self.lab.project_command(program, &shared_target());
        command.args(args.split(' ')).env("PATH", path_with_command());
        command.env("CARGO_NET_OFFLINE", "true");
        command
    }

    pub fn cargo(&self, args: &str) -> Ran {
        self.run(&mut self.tool("cargo", args))
    }

    pub fn init(&self) -> Ran {
        self.run(&mut self.tool("dry-test", "init"))
    }
}
