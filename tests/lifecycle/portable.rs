//! A kernel without Landlock or seccomp, made by a filter that answers those calls with ENOSYS.

use rstest::rstest;

use crate::support::network::in_private_network;
use crate::support::seccomp;
use crate::support::{CASES, Lab, Ran, has_programs, run};
use crate::{case, ids_after, is_alive, is_tidy};

const LANDLOCK: &[i64] = &[libc::SYS_landlock_create_ruleset];
const SECCOMP: &[i64] = &[libc::SYS_seccomp];
const BOTH: &[i64] = seccomp::KERNEL_GUARD;

fn run_without(calls: &[i64], lab: &Lab, name: &str, flags: &[&str]) -> Ran {
    let mut command = case(lab, name);
    let ran = seccomp::failing(calls, libc::ENOSYS, || run(command.args(flags)));
    assert!(is_tidy(lab), "{}", ran.text);
    ran
}

fn accepting_lab() -> Lab {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "guard = \"best-available\"");
    lab
}

#[rstest]
#[case(LANDLOCK, "Landlock")]
#[case(SECCOMP, "seccomp")]
fn by_default_the_test_fails_unrun_with_the_cause_and_the_way_out(
    #[case] calls: &[i64],
    #[case] cause: &str,
) {
    run_without(calls, &Lab::new(), "prints_and_panics", &[])
        .failed()
        .says(cause)
        .says("guard = \"best-available\"")
        .never_says("first, on");
}

#[test]
fn plain_tests_and_listing_still_work() {
    run_without(BOTH, &Lab::new(), "plain", &[])
        .passed()
        .says("the seal only withholds secret variables and gives a scratch home");
    run_without(BOTH, &Lab::new(), "plain", &["--list"])
        .has_status(0)
        .says("plain: test")
        .never_says("the seal only");
}

#[rstest]
fn a_clean_test_passes_and_says_what_was_not_checked(
    #[values(LANDLOCK, BOTH)] calls: &[i64],
    #[values("starts_like_a_plain_test", "reads_its_variables", "writes_what_is_allowed")]
    name: &str,
) {
    run_without(calls, &accepting_lab(), name, &[])
        .passed()
        .says("using the portable guard")
        .says("Not checked: files outside");
}

#[rstest]
#[case("prints_and_panics", "created   left")]
#[case("exits", "exited early")]
#[case("aborts", "SIGABRT")]
#[case("writes_beside_what_is_allowed", "created   out/beside")]
#[case("leaks_around_a_capture", "but had 2 side effects")]
fn the_portable_guard_catches(#[case] name: &str, #[case] report: &str) {
    run_without(BOTH, &accepting_lab(), name, &[])
        .failed()
        .says(report)
        .says("using the portable guard");
}

#[rstest]
#[case("hangs_past_its_timeout", "timed out")]
#[case("leaves_a_process", "left running")]
fn the_portable_guard_ends_processes(#[case] name: &str, #[case] report: &str) {
    let ran = run_without(BOTH, &accepting_lab(), name, &[]);
    assert!(!is_alive(ids_after("child ", &ran.failed().says(report).text)[0]));
}

#[test]
fn clients_reach_the_sinks_by_proxy_variables() {
    in_private_network(&[CASES], || {
        if has_programs(&["curl"]) {
            let lab = accepting_lab();
            lab.write("package/script", "curl -sS http://a.test/x; curl -sS https://b.test/y; echo | sendmail ann@customer.test; touch c; rm c");
            let ran = run_without(BOTH, &lab, "runs_a_script", &[]);
            ran.failed()
                .says("GET http://a.test/x")
                .says("GET https://b.test/y")
                .says("mail to ann@")
                .says("./, then changed it back");
        }
    });
}
