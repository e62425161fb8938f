//! `dry-test seal --strict`.

use rstest::rstest;

use crate::report_files::{json, lab, reporting, states};
use crate::support::seccomp::{KERNEL_GUARD, failing};
use crate::support::{Lab, book, has_programs, run};

/// The seal takes what lies in the temp folder for disposable.
fn lab_with_real_files() -> (Lab, tempfile::TempDir) {
    let (lab, real) = (lab(), tempfile::tempdir_in("/var/tmp").unwrap());
    lab.write("home/notes", "private");
    lab.write("package/.env", "API_KEY=made-up-key-1412");
    std::os::unix::fs::symlink(real.path(), lab.path("package/real")).unwrap();
    lab.write("package/real/data.csv", "a,b");
    let shop = rusqlite::Connection::open(real.path().join("shop.db")).unwrap();
    shop.execute("CREATE TABLE users (id)", []).unwrap();
    (lab, real)
}

#[rstest]
#[case("cat ../home/notes", "the seal refused 1 attempt by sh")]
#[case("cat .env", "the seal refused 1 attempt by sh")]
#[case("echo c >> real/data.csv", "sh changed or deleted 1 real file")]
#[case(
    "sqlite3 -init /dev/null real/shop.db 'insert into users values (1)'",
    "sh wrote to private copies of SQLite files"
)]
fn all_that_the_seal_lists_fails_the_run(#[case] script: &str, #[case] headline: &str) {
    if !has_programs(&["sqlite3"]) {
        return;
    }
    let (lab, _real) = lab_with_real_files();
    for (line, status, consequence, state) in
        [("seal", 0, "nothing", "Passed"), ("seal --strict", 1, "the run", "Failure")]
    {
        let ran = run(&mut reporting(&lab, line, &format!("{script}; true")));
        ran.has_status(status).says(&format!("{headline}, which fails {consequence}"));
        assert!(states(&lab).starts_with(&format!("sh: Passed, the seal: {state}")));
        let report = json(&lab);
        assert_eq!(report["strict"], status == 1);
        assert_eq!(report["effects"][0]["permitted"], status == 0);
    }
}

#[rstest]
#[case("echo c >> real/data.csv", "[[grant]]\nreason = 'a test'")]
#[case("rm real/day-*", "[[grant]]\nreason = 'a test'")]
#[case("cat .env", "[defaults]")]
fn the_hint_works_on_the_next_run(#[case] script: &str, #[case] table: &str) {
    let (lab, _real) = lab_with_real_files();
    let ran = || {
        (1..=5).for_each(|day| drop(lab.write(&format!("package/real/day-{day}"), "")));
        run(&mut reporting(&lab, "seal --strict", script))
    };
    let text = ran().has_status(1).text.clone();
    let hint = &text[text.rfind("write = ").or(text.rfind("decoy = ")).expect(&text)..];
    lab.write("package/dry-test.toml", &format!("{table}\n{}", hint.lines().next().unwrap()));
    ran().has_status(0).never_says("made-up");
}

#[rstest]
fn a_runners_own_reports_from_an_earlier_run_fail_nothing(
    #[values("--out=real/data.csv", "real/data.csv")] argument: &str,
) {
    let (lab, _real) = lab_with_real_files();
    lab.write("package/real/.coverage", "");
    let mut command = reporting(&lab, "seal --strict", "echo > real/data.csv; rm real/.coverage");
    run(command.arg(argument)).has_status(0).says("1 real file, which fails nothing");
}

#[test]
fn granted_changes_cannot_crowd_a_fault_out_of_the_list() {
    if !has_programs(&["sqlite3"]) {
        return;
    }
    let (lab, _real) = lab_with_real_files();
    lab.grant("write = 'real/many'");
    (0..10_000).for_each(|number| drop(lab.write(&format!("package/real/many/{number}"), "")));
    let script =
        "rm -r real/many; sqlite3 -init /dev/null real/shop.db 'insert into users values (1)'";
    run(&mut reporting(&lab, "seal --strict", script)).has_status(1).says("this list is full");
}

#[test]
fn what_is_not_listed_passes() {
    if !has_programs(&["sqlite3"]) {
        return;
    }
    let (lab, _real) = lab_with_real_files();
    let script = "echo > real/new.csv; echo > ~/made; sqlite3 -init /dev/null real/shop.db .tables";
    run(&mut reporting(&lab, "seal --strict", script)).has_status(0).says("users");
}

#[test]
fn it_does_not_run_where_nothing_would_be_refused() {
    let lab = lab();
    let mut command = reporting(&lab, "seal --strict", "echo it-$0");
    let ran = failing(KERNEL_GUARD, libc::ENOSYS, || run(&mut command));
    ran.has_status(2).says("--strict needs the kernel guard").never_says("it-sh");
    assert_eq!(json(&lab)["verdict"], "error");
}

#[rstest]
#[case("--strict", "status 2")]
#[case("--junit inner.xml", "status 2")]
#[case("--env A=b", "A is b\nstatus 0")]
fn an_inner_seal_claims_nothing_that_it_cannot_see(#[case] option: &str, #[case] expected: &str) {
    let lab = lab();
    let script = format!("dry-test seal {option} -- sh -c 'echo A is $A'; echo status $?");
    let ran = run(reporting(&lab, "seal", &script).env("PATH", book::path_with_command()));
    assert!(ran.has_status(0).text.starts_with(expected), "{}", ran.text);
}

#[test]
fn a_guarded_test_inside_it_is_judged_by_its_own_guard() {
    let lab = lab();
    let tests = crate::support::subject("first_test");
    run(&mut reporting(&lab, "seal --strict", &tests.display().to_string())).has_status(3);
    assert_eq!(states(&lab), "sh: Failure, the seal: Passed, the audit of books: Passed");
}
