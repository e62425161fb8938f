//! `Switch`, in guarded and in sealed tests.

use rstest::rstest;

use crate::support::{CASES, Lab, Ran, case_name, has_programs, run, subject};

fn ran(test: &str) -> Ran {
    let lab = Lab::new();
    lab.write("package/site/ledger", "as it was");
    lab.write("package/stubs.toml", "[[http]]\nstub = 'GET /'");
    let ran = run(&mut lab.case(test));
    assert!(!lab.path("package/outbox").exists());
    assert_eq!(lab.read("package/site/ledger"), "as it was");
    ran
}

#[rstest]
#[case("sound::the_switch_is_sound")]
#[case("a_report_names_the_values_and_leaves_the_test_no_effects")]
#[case("every_run_starts_afresh_with_the_options")]
#[case("a_function_declares_its_own_stubs")]
#[case("a_program")]
#[case("a_boolean_with_a_log")]
#[case("flags_and_arguments")]
fn passes(#[case] test: &str) {
    ran(test).passed();
}

#[rstest]
#[case("broken_from_a_plain_test", r#"went live: "dry", "DRY", "Dry", " dry""#)]
#[case("broken_from_a_guarded_test", r#"went live: "dry", "DRY", "Dry", " dry""#)]
#[case("a_hang_is_no_refusal", "was not refused: \"nil\"\n")]
#[case("without_a_live_value", "needs a dry value and a live value")]
#[case("a_boolean_that_lacks_an_option", "that it does not know: --fail-safe\neach option is")]
#[case("a_flag_for_a_function", "use check_program")]
#[case("a_flag_that_is_a_boolean", "takes no --preset bool")]
#[case("a_flag_as_a_name", "--flag=--dry-run")]
fn fails(#[case] test: &str, #[case] cause: &str) {
    ran(test).failed().says(cause);
}

#[test]
fn it_works_inside_another_programs_seal() {
    let lab = Lab::new();
    let sealed = |test| run(lab.dry_test(&["seal", "--"]).arg(subject(CASES)).arg(case_name(test)));
    sealed("sound::the_switch_is_sound").passed();
    sealed("broken_from_a_plain_test").has_status(3).says("went live");
}

#[test]
fn a_binary_without_a_supervisor_is_told_what_to_add() {
    let lab = Lab::new();
    let mut under_runner = lab.dry_test(&["seal-test-binary", "--"]);
    under_runner.arg(subject("unsealed")).arg("checks_a_switch");
    for mut command in [lab.test("unsealed", "checks_a_switch"), under_runner] {
        run(&mut command).failed().says("add `dry_test::seal!();`");
    }
}

#[test]
fn the_portable_guard_is_not_trusted_with_the_live_value() {
    if !has_programs(&["strace"]) {
        return;
    }
    let lab = Lab::new();
    lab.write("package/site/ledger", "as it was");
    let without_landlock = || {
        let mut strace = lab.command("strace");
        strace.args(["-f", "-o", "/dev/null", "-e", "inject=landlock_create_ruleset:error=ENOSYS"]);
        run(strace.arg(subject(CASES)).arg(case_name("every_run_starts_afresh")))
    };
    without_landlock().failed().says("could not be checked: the guard cannot start");
    lab.write("package/dry-test.toml", "guard = 'best-available'");
    without_landlock().failed().says("the live value would really run");
}
