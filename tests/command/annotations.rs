//! What the runner of GitHub Actions would make of the output.

use std::process::Command;

use rstest::rstest;

use crate::report_files::{SWITCH, lab, reporting};
use crate::support::{Lab, ROOT, has_programs, run, subject};

/// The lines that the runner would take for commands.
fn commands(text: &str) -> Vec<&str> {
    let lines = text.split(['\n', '\r']).map(str::trim_start);
    lines.filter(|line| line.starts_with("::") || line.contains("##[")).collect()
}

fn under_actions(command: &mut Command) -> &mut Command {
    command.env("GITHUB_ACTIONS", "true")
}

#[rstest]
#[case("run", "echo \"$ODD\" > ~/\"$ODD\"", "::error title=dry-test run::sh succeeded but had")]
#[case(SWITCH, "echo \"$ODD\" > ~/\"$ODD\"", "::error title=dry-test switch::the switch MODE is")]
#[case("seal", "touch ../home/\"$ODD\" 2>&-", "::warning title=dry-test seal::dry-test: the seal")]
#[case("seal --strict", "touch ../home/\"$ODD\" 2>&-", "::error title=dry-test seal::dry-test:")]
#[case("audit", ": > ../production/\"$ODD\"", "::error title=dry-test audit::audited: books")]
#[case("run --audit=##[group]", "true", "::error title=dry-test run::dry-test.toml has no")]
fn a_finding_is_the_only_command(#[case] line: &str, #[case] script: &str, #[case] start: &str) {
    let lab = lab();
    let mut command = reporting(&lab, line, script);
    command.env("ODD", "::warning::a\n::stop-commands::b ##[group]c");
    run(&mut command).says("##[group]").never_says("title=");
    let ran = run(under_actions(&mut command));
    let [only] = commands(&ran.text)[..] else { panic!("{}", ran.text) };
    assert!(only.starts_with(start) && only.contains("group]"), "{only}");
}

#[rstest]
fn a_clean_run_has_none(#[values("run", "seal --strict", "audit")] line: &str) {
    let ran = run(under_actions(&mut reporting(&lab(), line, "true")));
    assert_eq!(commands(&ran.has_status(0).text), [""; 0]);
}

#[rstest]
fn standard_output_stays_the_programs(#[values("run", "seal --strict", "audit")] line: &str) {
    let lab = lab();
    let mut command = reporting(&lab, line, "printf '::data'; touch ../production/row");
    let output = under_actions(&mut command).output().unwrap();
    assert_eq!(output.stdout, b"::data");
    assert_eq!(commands(&String::from_utf8_lossy(&output.stderr)).len(), 1);
}

/// A repository whose cargo workspace, one folder down, holds a test that fails.
fn failing_test(lab: &Lab, arguments: &[&str]) -> Command {
    lab.write(".git/HEAD", "");
    lab.write("package/book/examples/first_test.rs", "");
    let mut command = lab.command(subject("first_test"));
    under_actions(command.args(arguments).env("CLICOLOR_FORCE", "1"));
    command
}

#[rstest]
fn a_failing_test_is_annotated_at_its_attribute(
    #[values("--test-threads=1", "--nocapture")] argument: &str,
) {
    let source = std::fs::read_to_string(format!("{ROOT}/book/examples/first_test.rs")).unwrap();
    let line = source.lines().position(|line| line == "#[dry_test]").unwrap() + 1;
    let ran = run(&mut failing_test(&Lab::new(), &[argument]));
    let [only] = commands(&ran.failed().text)[..] else { panic!("{}", ran.text) };
    let start = format!(
        "::error file=package/book/examples/first_test.rs,line={line},title=a_dry_run_changes_nothing::"
    );
    assert!(only.starts_with(&start) && only.contains("%0A  1  created   usage.json"), "{only}");
}

#[rstest]
fn nextest_passes_it_on_whole(#[values("--color=never", "--color=always")] colour: &str) {
    if !has_programs(&["cargo-nextest"]) {
        return;
    }
    // An empty package, whose runner starts the failing test instead.
    let lab = Lab::new();
    lab.write("package/Cargo.toml", "[package]\nname = 'empty'\nedition = '2024'\n[workspace]");
    lab.write("package/src/lib.rs", "");
    lab.write(
        "package/runner",
        &format!("#!/bin/sh\nshift; exec {:?} \"$@\"", subject("first_test")),
    );
    lab.write("package/.cargo/config.toml", "[target.'cfg(unix)']\nrunner = './runner'");
    let direct = run(&mut failing_test(&lab, &[]));
    let mut cargo = lab.project_command(env!("CARGO"), &lab.path("package/target"));
    let ran = run(under_actions(cargo.args(["nextest", "run", colour])));
    assert_eq!(commands(&ran.has_status(100).says("::error file=").text), commands(&direct.text));
}

#[test]
fn libtests_list_and_json_stay_whole() {
    let lab = Lab::new();
    let listed = run(&mut failing_test(&lab, &["--list", "--format=terse"]));
    assert_eq!(listed.text, "a_dry_run_changes_nothing: test\n");
    let mut command = failing_test(&lab, &["-Zunstable-options", "--format=json"]);
    let ran = run(command.env("RUSTC_BOOTSTRAP", "1"));
    for line in ran.has_status(101).says("\"event\": \"failed\"").text.lines() {
        serde_json::from_str::<serde_json::Value>(line).unwrap();
    }
}
