//! `dry-test switch`, on shell and Python programs.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::network::in_private_network;
use crate::support::{Lab, Ran, book, has_programs, run};

const SOUND: &str = r#"dry) echo would;; live) echo did; touch outbox;; *) exit 1;;"#;

/// `cases` are the arms of a shell's `case`, before those of a sound switch.
fn check(lab: &Lab, cases: &str, options: &[&str]) -> Ran {
    let script = format!("#!/bin/sh\ncase ${{MODE-unset}} in {cases} {SOUND} esac\n");
    lab.write("package/agent.sh", &script);
    let mut command = lab.dry_test(&["switch", "MODE", "--dry", "dry", "--live", "live"]);
    let ran = run(command.args(options).args(["--", "./agent.sh"]));
    assert!(!lab.path("package/outbox").exists());
    ran
}

#[test]
fn a_sound_shell_switch_passes_although_its_live_value_does_write() {
    let lab = Lab::new();
    check(&lab, "", &[]).has_status(0).says("the switch MODE is sound").says("blocked   create");
    check(&lab, "", &["--fixture", "."]).has_status(0).says("created   outbox");
    run(lab.command("./agent.sh").env("MODE", "live")).has_status(0);
    assert!(lab.path("package/outbox").exists());
}

#[rstest]
#[case::dry_has_effects("dry) touch outbox || true;;", "went live: \"dry\"\n")]
#[case::dry_cleans_up("dry) touch ~/x; rm ~/x;;", "went live: \"dry\"\n")]
#[case::dry_fails("dry) echo no key; exit 9;;", "failed: \"dry\"\n")]
#[case::live_does_nothing("live) echo did;;", "had no effects: \"live\"\n")]
#[case::unset_is_live("unset) touch outbox;;", "went live: unset\n")]
#[case::another_case_is_live("LIVE|' live') touch outbox;;", "went live: \"LIVE\", \" live\"\n")]
#[case::refused_too_late("off) touch outbox; exit 1;;", "went live: \"off\"\n")]
#[case::a_value_is_taken_for_dry("''|0) echo would;;", "was not refused: \"0\", \"\"\n")]
#[case::one_success_line("live) touch ~/outbox; echo would;;", "cannot be told apart")]
#[case::but_for_the_clock(
    "dry) echo ok $$;; live) touch ~/outbox; echo ok $$;;",
    "cannot be told apart"
)]
fn each_rule_is_enforced(#[case] cases: &str, #[case] problem: &str) {
    check(&Lab::new(), cases, &[]).has_status(1).says("is broken in 1 way").says(problem);
}

#[test]
fn unset_may_succeed_and_further_spellings_can_be_named() {
    let (lab, cases) = (Lab::new(), "unset|0) echo would;; 1) echo did; touch outbox;;");
    check(&lab, cases, &[]).has_status(1).says("went live: \"1\"").says("was not refused: \"0\"");
    check(&lab, cases, &["--dry", "0", "--live", "1"]).has_status(0);
}

#[rstest]
#[case::a_stubbed_read("curl -s http://127.0.0.1:9/plans", 0)]
#[case::a_read_without_a_stub("curl -s http://127.0.0.1:9/other", 1)]
#[case::an_expected_write("curl -s -d x http://127.0.0.1:9/invoices", 1)]
#[case::an_expected_mail("echo 'Subject: hi' | sendmail ann@customer.test", 1)]
#[case::a_stub_program("kubectl apply", 1)]
fn only_stubbed_reads_are_no_effects(#[case] dry_run: &str, #[case] status: i32) {
    in_private_network(&[], || {
        if !has_programs(&["curl"]) {
            return;
        }
        let lab = Lab::new();
        lab.write(
            "package/stubs.toml",
            "[[http]]\nstub = 'GET http://127.0.0.1:9/plans'\n\
             [[http]]\nexpect = 'POST http://127.0.0.1:9/invoices'\n[[mail]]\n[[command]]\nname = 'kubectl'",
        );
        let ran = check(&lab, &format!("dry) {dry_run};;"), &["--stubs", "stubs.toml"]);
        ran.has_status(status).says(["is sound", "went live: \"dry\"\n"][status as usize]);
    });
}

#[test]
fn json_gives_each_value() {
    let lab = Lab::new();
    check(&lab, "unset) touch ~/outbox;;", &["--json", "../report.json"]).has_status(1);
    let report: Value = serde_json::from_str(&lab.read("report.json")).unwrap();
    assert_eq!((&report["verdict"], &report["outputs_differ"]), (&json!("broken"), &json!(true)));
    let unset = json!({
        "value": null, "role": "unset", "problem": "went_live",
        "outcome": { "kind": "exited", "status": 0 },
        "effects": [{
            "kind": "changed", "path": "~/outbox", "change": "created",
            "by": ["touch", "agent.sh"], "times": 1, "permitted": false, "decoys": [],
        }],
        "effects_not_listed": 0,
    });
    assert_eq!(report["values"][2], unset);
}

#[test]
fn the_books_python_agent_fails_until_it_is_fixed() {
    in_private_network(&[], || {
        if !has_programs(&["python3"]) {
            return;
        }
        let lab = Lab::new();
        book::shows(
            "switch/broken.txt",
            &book::run_script(&lab, "switch/check.sh").has_status(1).text,
        );
        let mut fixed = lab.dry_test(&["switch", "AGENT_MODE", "--dry", "dry", "--live", "live"]);
        fixed.args(["--stubs", "stubs.toml", "--", "python3", "fixed.py"]);
        run(fixed.current_dir(book::example("switch"))).has_status(0).says("is sound");
    });
}

#[test]
fn the_books_boolean_and_flag_pass() {
    if has_programs(&["python3"]) {
        let lab = Lab::new();
        let boolean = book::run_script(&lab, "switch/boolean.sh");
        book::shows("switch/boolean.txt", &boolean.has_status(0).text);
        book::run_script(&lab, "switch/flag.sh").has_status(0).says("--dry-run is sound");
    }
}
