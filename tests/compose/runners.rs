//! The same verdicts from cargo test and nextest, however they are run.

use std::fs;

use rstest::rstest;

use crate::project::{Project, Runner, Verdicts};
use crate::support::run;

const PASSING: usize = 5;
const FAILING: usize = 7;

fn running() -> Project {
    let project = Project::new();
    project.add("running.rs", "tests/running.rs");
    project
}

#[rstest]
fn each_ending_gets_its_verdict(#[values(Runner::Cargo, Runner::Nextest)] runner: Runner) {
    if !runner.is_installed() {
        return;
    }
    let project = running();
    let ran = project.test(runner, &[]);
    Verdicts::assert_as_named(&ran, PASSING, FAILING);
    ran.says("Error: \"boom\"")
        .says("fails::exits exited early with status 0")
        .says("sleep 60")
        .says("fails::panics_otherwise panicked without the expected text \"x\"")
        .says("fails::only_leaves_a_file did not panic as expected, and had 1 side effect")
        .says("fails::panics_and_leaves_a_file passed its assertions but had 1 side effect")
        .never_says("the ignored test ran")
        .never_says("the sibling's output");

    Verdicts::assert_as_named(
        project.test(runner, &["--ignored"]).says("the ignored test ran"),
        0,
        1,
    );
    Verdicts::assert_as_named(&project.test(runner, &["--include-ignored"]), PASSING, FAILING + 1);
}

#[test]
fn a_users_build_has_no_switch_for_the_guard() {
    let project = running();
    let mut tests = project.tests(Runner::Cargo, &[]);
    Verdicts::assert_as_named(
        &run(tests.env("DRY_TEST_SWITCH_OFF", "Records,Walk")),
        PASSING,
        FAILING,
    );
}

#[test]
fn libtest_flags_keep_their_meaning() {
    let project = running();
    let with = |flags: &str| run(project.cargo(&["test", "--"]).args(flags.split(' ')));
    with("--list").has_status(0).says("fails::exits: test").says("13 tests");
    with("--list --ignored --format=terse").says("fails::ignored: test").never_says("exits");
    with("--help").has_status(0).says("--test-threads");
    with("--no-such-flag").has_status(101).says("Unrecognized option");
    with("--exact exits").has_status(0).says("0 passed");
    with("--exact fails::exits").failed().says("1 failed");
    with("--skip fails --test-threads=1 --quiet").passed().says("5 passed");
    for flag in ["--nocapture", "--no-capture", "--show-output"] {
        with(&format!("sibling {flag}")).passed().says("the sibling's output");
    }
}

#[test]
fn an_archive_runs_in_partitions_from_another_folder() {
    if !Runner::Nextest.is_installed() {
        return;
    }
    let project = running();
    project.write("tests/site/index.html", "moved").write(
        "tests/fixture.rs",
        r#"#[dry_test::dry_test(fixture = "tests/site")]
           fn finds_its_fixture() { assert_eq!(std::fs::read("index.html").unwrap(), b"moved"); }"#,
    );
    let (archive, moved) = (project.lab.path("tests.tar.zst"), project.lab.path("moved"));
    run(project.cargo(&["nextest", "archive", "--archive-file"]).arg(&archive)).has_status(0);
    fs::rename(project.lab.path("package"), &moved).unwrap();

    let mut all = Verdicts::default();
    for partition in ["count:1/2", "count:2/2"] {
        let mut nextest =
            project.cargo(&["nextest", "run", "--no-fail-fast", "--partition", partition]);
        nextest.arg("--archive-file").arg(&archive).arg("--workspace-remap").arg(&moved);
        let ran = run(nextest.current_dir(project.lab.path("tmp")).env_remove("CARGO_TARGET_DIR"));
        let Verdicts { passed, failed } = Verdicts::of(&ran);
        assert!(failed.iter().all(|name| name.starts_with("fails::")), "{}", ran.text);
        all.passed.extend(passed);
        all.failed.extend(failed);
    }
    assert_eq!((all.passed.len(), all.failed.len()), (PASSING + 1, FAILING), "{all:?}");
}

#[rstest]
fn a_workspace_member_has_its_own_fixtures_and_the_root_s_grants(
    #[values(Runner::Cargo, Runner::Nextest)] runner: Runner,
) {
    if !runner.is_installed() {
        return;
    }
    let project = Project::in_folder("crates/member", "2024");
    project.write("dry-test.toml", "[[grant]]\nreason = \"a test\"\nenv = [\"GRANTED\"]\n");
    project.write("crates/member/site/page", "text").write(
        "crates/member/src/lib.rs",
        r#"#[cfg(test)]
           #[dry_test::dry_test(fixture = "site")]
           fn in_a_member() {
               assert_eq!(std::fs::read("page").unwrap(), b"text");
               assert!(std::env::var("GRANTED").is_ok() && std::env::var("WITHHELD").is_err());
           }"#,
    );
    let ran =
        run(project.tests(runner, &[]).envs([("GRANTED", "granted-value"), ("WITHHELD", "1")]));
    Verdicts::assert_as_named(&ran, 1, 0);
}
