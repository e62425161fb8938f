//! Each order of attributes that compiles guards every case, once, and keeps its locks.

use rstest::rstest;

use crate::project::{Project, Runner, Verdicts};
use crate::support::run;

const TESTS_IN_ORDERS: usize = 44;

#[rstest]
#[case(Runner::Cargo, "2021")]
#[case(Runner::Cargo, "2024")]
#[case(Runner::Nextest, "2024")]
fn every_test_runs_once_and_is_guarded(#[case] runner: Runner, #[case] edition: &str) {
    if !runner.is_installed() {
        return;
    }
    let project = Project::in_folder(".", edition);
    project.add("orders.rs", "src/lib.rs");
    project.write("src/book.rs", include_str!("../../book/examples/other_attributes.rs"));
    let clean = project.test(runner, &[]);
    Verdicts::assert_as_named(&clean, TESTS_IN_ORDERS, 0);

    let leaking = project.write("LEAK", "").test(runner, &[]);
    let all_failed = Verdicts { passed: Vec::new(), failed: Verdicts::of(&clean).passed };
    assert_eq!(Verdicts::of(&leaking), all_failed, "{}", leaking.text);
    for name in all_failed.failed {
        leaking.says(&format!("{name} passed its assertions but had 1 side effect"));
    }
}

#[rstest]
#[case(Runner::Cargo, &["--skip", "together"], 22)]
#[case(Runner::Cargo, &["together"], 4)]
#[case(Runner::Nextest, &["by_file"], 10)]
fn locks_hold_in_every_order(
    #[case] runner: Runner,
    #[case] filter: &[&str],
    #[case] tests: usize,
) {
    if runner.is_installed() {
        let ran = Project::new().add("locks.rs", "tests/locks.rs").test(runner, filter);
        Verdicts::assert_as_named(&ran, tests, 0);
    }
}

#[test]
fn file_locks_hold_where_the_temp_folder_is_in_the_home() {
    if Runner::Nextest.is_installed() {
        let project = Project::new();
        let temp = project.lab.write("home/tmp/unrelated", "").with_file_name("");
        let mut nextest =
            project.add("locks.rs", "tests/locks.rs").tests(Runner::Nextest, &["by_file"]);
        Verdicts::assert_as_named(&run(nextest.env("TMPDIR", temp)), 10, 0);
    }
}

/// The control. nextest gives each test a process, where `#[serial]` excludes nothing.
#[test]
fn an_overlap_would_be_noticed() {
    if Runner::Nextest.is_installed() {
        let project = Project::new();
        let ran = project.add("locks.rs", "tests/locks.rs").test(Runner::Nextest, &["in_process"]);
        ran.says("another test holds the lock");
    }
}
