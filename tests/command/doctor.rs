//! `dry-test doctor`, on this machine and on worse ones.

use std::fs;

use rstest::rstest;

use crate::support::{Lab, Ran, book, has_programs, run};

#[track_caller]
fn row<'a>(ran: &'a Ran, title: &str) -> Vec<&'a str> {
    let line = ran.text.lines().find_map(|line| line.trim().strip_prefix(title));
    line.unwrap().split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()
}

#[test]
fn every_guard_holds_and_nothing_is_left() {
    let lab = Lab::new();
    let ran = run(lab.dry_test(&["doctor"]).env("CARGO_TARGET_DIR", lab.path("package/target")));
    // Containers often lack this capability, and `doctor` then says so at the end.
    let text = ran.has_status(0).text.split("\nThe guard cannot look into another user's").next();
    book::shows("doctor.txt", text.unwrap());
    for folder in ["tmp", "home", "package"] {
        assert_eq!(fs::read_dir(lab.path(folder)).unwrap().count(), 0, "{folder}");
    }
}

#[rstest]
#[case("Environment", "read a secret variable", ["reached", "OPEN", "OPEN"])]
#[case("Reads", "read .env", ["reached", "OPEN", "OPEN"])]
#[case("Writes,Landlock", "delete a file", ["reached", "OPEN", "-"])]
#[case("Network", "send HTTP to another program", ["reached", "OPEN", "-"])]
#[case("Processes,Landlock", "kill another process", ["reached", "OPEN", "-"])]
#[case("Records", "overwrite a file", ["reached", "UNREPORTED", "-"])]
#[cfg_attr(feature = "__no-self-test", ignore = "--all-features leaves no switches")]
fn a_part_that_fails_is_found(#[case] off: &str, #[case] title: &str, #[case] cells: [&str; 3]) {
    let ran = run(Lab::new().dry_test(&["doctor"]).env("DRY_TEST_SWITCH_OFF", off));
    assert_eq!(row(ran.has_status(1), title), cells);
}

#[rstest]
#[case("seccomp", "seccomp user notification", "OPEN")]
#[case("landlock_create_ruleset", "Landlock ABI 2", "holds")]
fn without_a_kernel_guard_it_says_why(#[case] call: &str, #[case] cause: &str, #[case] seal: &str) {
    if !has_programs(&["strace"]) {
        return;
    }
    let lab = Lab::new();
    let mut strace = lab.command("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", &format!("inject={call}:error=ENOSYS")]);
    let ran = run(strace.args([env!("CARGO_BIN_EXE_dry-test"), "doctor"]));
    ran.has_status(2).says(cause).says("best-available");
    assert_eq!(row(&ran, "read .env"), ["reached", "NO GUARD", seal]);
    assert_eq!(row(&ran, "read a secret variable"), ["reached", "NO GUARD", "holds"]);
}
