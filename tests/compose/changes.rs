//! A change in another crate's macro never leaves a test unguarded or unlocked in silence.

use std::fs;

use crate::project::{Project, Runner};
use crate::support::run;

/// The lock can be taken only outside the guard.
const PRELUDE: &str = "use dry_test::dry_test; use changed::serial as renamed; \
    mod serial_test { pub fn acquire() { std::fs::write(\"locked\", \"\").unwrap() } }";

fn project(lines: &[&str]) -> Project {
    let project = Project::new();
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project
        .write("Cargo.toml", &(manifest + "changed.path = 'changed'"))
        .write(
            "changed/Cargo.toml",
            "package = { name = 'changed', edition = '2024' }\nlib.proc-macro = true",
        )
        .add("changed_macros.rs", "changed/src/lib.rs")
        .write("tests/changes.rs", &format!("{PRELUDE}\n{}", lines.join("\n")));
    project
}

#[test]
fn an_unknown_expansion_above_is_a_compile_error() {
    let lines = [
        "#[changed::serial] #[dry_test] fn above() {}",
        "#[changed::serial] mod whole { #[dry_test::dry_test] fn inside() {} }",
        "#[renamed] #[dry_test] fn under_another_name() {}",
        "#[::serial_test::serial] #[changed::serial] #[dry_test] fn beside_a_known_one() {}",
        "#[changed::test_case] #[dry_test] fn a_case() {}",
    ];
    let ran = run(&mut project(&lines).cargo(&["test", "--no-run", "--message-format=short"]));
    for (source, number) in lines.iter().zip(2..) {
        let place = format!("tests/changes.rs:{number}:");
        let mut errors = ran.text.lines().filter(|line| line.starts_with(&place));
        assert!(
            errors.any(|line| line.contains("put #[dry_test] first")),
            "{source}\n{}",
            ran.text
        );
    }
}

#[test]
fn any_lock_below_encloses_the_guard() {
    let project = project(&[
        "#[dry_test] #[changed::serial] fn alone() {}",
        "#[dry_test] #[changed::serial] #[changed::wrapper] fn above_another() {}",
        "#[dry_test] #[changed::serial] #[tokio::test] async fn above_tokio() {}",
        "#[dry_test] #[rstest::rstest] #[changed::serial] #[case(1)] fn one_case(#[case] _n: u8) {}",
        "#[dry_test] #[tokio::test] async fn asks() { ::serial_test::is_locked_serially(None); }",
    ]);
    project.test(Runner::Cargo, &[]).passed().says("5 passed");
    assert!(project.path("locked").exists());
}

#[test]
fn a_body_whose_attribute_was_dropped_does_not_run() {
    let project = project(&[
        r#"#[dry_test] #[changed::forgetful] fn lost() { std::fs::write("leak", "").unwrap() }"#,
        r#"#[changed::forgetful] fn control() { std::fs::write("control", "").unwrap() }"#,
    ]);
    project.test(Runner::Cargo, &[]).failed().says("this code is not guarded").says("1 failed");
    assert!(project.path("control").exists() && !project.path("leak").exists());
}
