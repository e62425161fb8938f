//! Descriptors that the command line names work, but none writes a real file.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use rstest::rstest;

use crate::bash;
use crate::support::{Lab, run};

#[rstest]
#[case("diff <(echo a) <(echo b)")]
#[case("diff --from-file=<(echo a) /proc/self/fd/7 7< <(echo b)")]
#[case("cat /dev/fd/3 3< data")]
#[case("cat /dev/fd/3 3<> data")]
#[case("cat /dev/fd/3 3<<< text")]
#[case("cp data >(cat); wait $!")]
#[case("cat <> data")]
fn what_is_named_works_as_it_does_unguarded(#[case] program: &str) {
    let lab = Lab::new();
    lab.write("package/data", "the data\n");
    let unguarded = bash(&lab, program).output().unwrap();
    let guarded = bash(&lab, &format!("$DRY_TEST run -- {program}")).output().unwrap();
    let report = String::from_utf8_lossy(&guarded.stderr);
    assert!(!unguarded.stdout.is_empty());
    assert_eq!(guarded.stdout, unguarded.stdout, "{report}");
    assert!(report.contains("had no side effects"), "{report}");
}

#[rstest]
#[case::by_its_path("sh -c 'echo new > $0' /dev/fd/3 3>> data", Some("blocked   write"))]
#[case::by_its_number("sh -c 'echo new >&3' /dev/fd/3 3>> data", None)]
#[case::open_for_both("sh -c 'echo new >&3' /dev/fd/3 3<> data", None)]
#[case::not_named("sh -c 'echo new >&3' 3>> data", None)]
#[case::as_input("sh -c 'echo new >&0' <> data", None)]
#[case::as_input_to_write("sh -c 'echo new >&0' 0>> data", None)]
#[case::as_input_by_its_path("sh -c 'echo new > /dev/stdin' <> data", Some("blocked   write"))]
fn no_inherited_descriptor_writes_a_real_file(#[case] program: &str, #[case] effect: Option<&str>) {
    let lab = Lab::new();
    lab.write("package/data", "old");
    let ran = run(&mut bash(&lab, &format!("$DRY_TEST run -- {program}")));
    ran.has_status(if effect.is_some() { 1 } else { 3 }).says(effect.unwrap_or("failed"));
    assert_eq!(lab.read("package/data"), "old");
    run(&mut bash(&lab, program)).has_status(0);
    assert!(lab.read("package/data").contains("new"));
}

#[test]
fn an_input_that_is_open_for_writing_keeps_its_position() {
    let lab = Lab::new();
    lab.write("package/data", "first\nsecond\n");
    let ran = run(&mut bash(&lab, "{ read skipped; $DRY_TEST run -- cat; } <> data"));
    ran.has_status(0).says("second").never_says("first");
}

#[test]
fn a_number_that_was_not_inherited_opens_nothing_of_the_guard() {
    let program = "sh -c 'for path; do test ! -e $path || exit; done' sh /dev/fd/{3..20}";
    let script =
        format!("for fd in {{3..20}}; do exec {{fd}}>&-; done; $DRY_TEST run -- {program}");
    run(&mut bash(&Lab::new(), &script)).has_status(0);
}

#[test]
fn the_switch_check_refuses_a_pipe_that_only_its_first_run_could_read() {
    let script = "$DRY_TEST switch MODE --dry dry --live live -- cat <(echo a)";
    run(&mut bash(&Lab::new(), script)).has_status(2).says("is a pipe");
}

#[test]
fn the_current_folder_need_not_be_utf8() {
    let lab = Lab::new();
    let folder = lab.path("package").join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&folder).and_then(|()| fs::write(folder.join("data"), "the data")).unwrap();
    run(lab.dry_test(&["run", "--", "cat", "data"]).current_dir(folder))
        .has_status(0)
        .says("the data");
}
