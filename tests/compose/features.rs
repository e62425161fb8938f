//! What this crate's features bring into a user's build, and what the throwaway projects are built from.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::project::Project;
use crate::support::{Lab, ROOT, Ran, cargo, run};

fn tree(args: &[&str]) -> Ran {
    let tree = ["tree", "--package=dry-test", "--edges=normal,build", "--no-default-features"];
    let ran = run(cargo().args(tree).args(args).arg("--quiet").current_dir(ROOT));
    ran.has_status(0);
    ran
}

fn table(path: impl AsRef<std::path::Path>) -> toml::Table {
    toml::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn without_default_features_the_crate_has_no_dependency() {
    let ran = tree(&[]);
    assert_eq!(ran.text.lines().count(), 1, "{}", ran.text);
}

#[test]
fn only_the_command_bundles_sqlite() {
    tree(&["--features=sqlite", "--format={p} {f}"]).says("libsqlite3-sys").never_says("bundled");
    tree(&["--features=cli", "--format={p} {f}"]).says("bundled");
}

/// Builds the one file that holds the switches, since the whole crate would take minutes.
#[test]
fn all_features_leave_the_guard_without_switches() {
    let lab = Lab::new();
    let main = format!(
        "#[path = \"{ROOT}/src/config/self_test.rs\"] mod switches;
         fn main() {{ print!(\"off: {{}}\", switches::switched_off(switches::Part::Walk)) }}"
    );
    let (source, program) = (lab.write("main.rs", &main), lab.path("main"));
    let run_with = |features: Vec<&str>| {
        let mut rustc = lab.command("rustc");
        rustc.args(features.iter().map(|name| format!("--cfg=feature={name:?}")));
        run(rustc.arg("--edition=2024").arg(&source).arg("-o").arg(&program)).has_status(0);
        run(Command::new(&program).env("DRY_TEST_SWITCH_OFF", "Walk"))
    };
    let manifest = table(format!("{ROOT}/Cargo.toml"));
    let all = manifest["features"].as_table().unwrap().keys();
    run_with(all.map(String::as_str).collect()).says("off: false");
    run_with(vec!["__self-test"]).says("off: true");
}

#[test]
fn a_throwaway_project_uses_only_locked_crates() {
    let checksums = |lock: toml::Table| -> BTreeSet<String> {
        let packages = lock["package"].as_array().unwrap().iter();
        packages.filter_map(|package| Some(package.get("checksum")?.as_str()?.into())).collect()
    };
    let project = Project::new();
    run(&mut project.write("src/lib.rs", "").cargo(&["tree"])).has_status(0).says("axum");
    let used = checksums(table(project.path("Cargo.lock")));
    assert!(used.is_subset(&checksums(table(format!("{ROOT}/Cargo.lock")))));
}
