//! Every check still runs, however the body ends.

use std::fs;
use std::path::Path;

use rstest::rstest;

use crate::support::{CASES, Lab, case_name, run, subject};
use crate::{KEY, case, ids_after, is_alive, run_case};

#[rstest]
#[case("aborts", "aborts crashed with SIGABRT, and had 1 side effect")]
#[case(
    "exits",
    "exits exited early with status 0, before the end of its body, and had 1 side effect"
)]
#[case("overflows_its_stack", "crashed with SIGSEGV (a stack overflow")]
#[case("mails_from_a_thread_that_outlives_it", "mail to ann@customer.test \"Late\"")]
#[case("locks_its_folders", "created   $TMPDIR/a/b/c")]
fn the_test_fails_and_says_how(#[case] name: &str, #[case] report: &str) {
    run_case(&Lab::new(), name).failed().says(report);
}

#[rstest]
#[case("hangs_past_its_timeout", "timed out after 300ms, and had 1 side effect")]
#[case("leaves_a_process", "ended     sleep 60, which was left running")]
fn no_process_outlives_its_test(#[case] name: &str, #[case] report: &str) {
    let ran = run_case(&Lab::new(), name);
    ran.failed().says(report);
    assert!(!is_alive(ids_after("child ", &ran.text)[0]));
}

#[test]
fn a_body_starts_as_a_plain_test_does() {
    run_case(&Lab::new(), "starts_like_a_plain_test").passed();
}

#[test]
fn thread_locals_are_dropped_before_the_walk() {
    run_case(&Lab::new(), "keeps_a_temp_folder_in_a_thread_local").passed();
}

#[test]
fn output_comes_in_order_before_the_report_and_the_workspace_is_kept_once() {
    let lab = Lab::new();
    let ran = run_case(&lab, "prints_and_panics");
    let parts = [
        "---- lifecycle::prints_and_panics stdout",
        "first, on",
        "second, on",
        "thread 'lifecycle::prints_and_panics'",
        "third, the",
        "failed, and had 1 side effect",
    ];
    assert!(parts.map(|part| ran.failed().says(part).text.find(part)).is_sorted(), "{}", ran.text);

    let kept = Path::new(kept_workspace(&ran.text));
    fs::write(kept.join("from an earlier run"), "").unwrap();
    run_case(&lab, "prints_and_panics").failed();
    assert_eq!(fs::read_dir(kept).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(kept.join("left")).unwrap(), "kept for inspection");
}

fn kept_workspace(report: &str) -> &str {
    report.split_once("workspace kept in ").unwrap().1.lines().next().unwrap()
}

#[test]
fn a_withheld_secret_is_neither_printed_nor_kept() {
    let lab = Lab::new();
    lab.write("package/same-as-the-variable", KEY);
    for flags in [&[][..], &["--nocapture"]] {
        let ran = run(case(&lab, "saves_and_prints_a_secret").args(flags));
        ran.failed().says("the key is <redacted>").never_says(KEY);
        assert_eq!(
            fs::read_to_string(Path::new(kept_workspace(&ran.text)).join("cache")).unwrap(),
            "key: <redacted>"
        );
    }
}

#[test]
fn a_relative_path_that_the_package_has_is_pointed_out() {
    let lab = Lab::new();
    run_case(&lab, "misses_a_relative_path").failed().never_says("package's folder");
    lab.write("package/data/input.csv", "");
    run_case(&lab, "misses_a_relative_path").failed().says(
        "data/input.csv is missing in the scratch workspace, but exists in the package's folder",
    );
}

#[test]
fn gdb_stops_in_the_body() {
    if !crate::support::has_programs(&["gdb"]) {
        return;
    }
    let lab = Lab::new();
    let mut gdb = lab.command("sh");
    gdb.args([
        "-c",
        include_str!("../../book/examples/gdb.sh")
            .replace("gdb ", "gdb -batch ")
            .replace("--args", "-ex backtrace --args")
            .as_str(),
    ]);
    gdb.env("FUNCTION", "cases/main.rs:package")
        .env("TEST", case_name("reads_its_variables"))
        .env("BINARY", subject(CASES));
    run(&mut gdb).says("hit Breakpoint 1").says("reads_its_variables");
}
