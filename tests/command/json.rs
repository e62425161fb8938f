//! `--json`, whose shape is a promise.

use rstest::rstest;
use serde_json::{Value, json};

use crate::guarded;
use crate::support::network::in_private_network;
use crate::support::{Lab, book, has_programs, run};

fn report(lab: &Lab, options: &[&str], script: &str) -> Value {
    run(&mut guarded(lab, &[&["--json", "../report.json"], options].concat(), script));
    serde_json::from_str(&lab.read("report.json")).unwrap()
}

#[test]
fn the_book_shows_the_real_report_and_json() {
    in_private_network(&[], || {
        if !has_programs(&["curl"]) {
            return;
        }
        let lab = Lab::new();
        book::shows(
            "deploy/report.txt",
            &book::run_script(&lab, "deploy/check.sh").has_status(1).text,
        );
        book::shows("deploy/report.json", &lab.read("tmp/report.json"));
    });
}

#[rstest]
#[case("true", "clean", json!({ "kind": "exited", "status": 0 }))]
#[case("exit 7", "failed", json!({ "kind": "exited", "status": 7 }))]
#[case("kill -9 $$", "failed", json!({ "kind": "signalled", "signal": 9 }))]
#[case("sleep 60", "failed", json!({ "kind": "timed_out", "seconds": 2.0 }))]
fn each_outcome(#[case] script: &str, #[case] verdict: &str, #[case] outcome: Value) {
    let expected = json!({
        "version": 1, "verdict": verdict, "program": "sh", "guard": "kernel", "outcome": outcome,
        "effects": [], "effects_not_listed": 0, "unmet": [], "audits": [],
    });
    assert_eq!(report(&Lab::new(), &["--timeout", "2s"], script), expected);
}

#[test]
fn mail_commands_refusals_and_unmet_expectations() {
    let lab = Lab::new();
    lab.write("package/stubs.toml", "[[command]]\nname = 'kubectl'\n[[http]]\nexpect = 'PUT /a'");
    let script = "kubectl apply; echo 'Subject: hi' | sendmail -f me@acme.test ann@acme.test; \
                  mkdir 'a\"\n\u{1b}b'; sleep 60 &";
    let mut report = report(&lab, &["--stubs", "stubs.toml"], script);
    for effect in report["effects"].as_array_mut().unwrap() {
        effect
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["by", "times", "decoys"].contains(&&**key));
    }
    let folder = lab.path("package/a\"\n\u{1b}b");
    let effects = json!([
        { "kind": "command", "name": "kubectl", "args": ["apply"], "permitted": true },
        {
            "kind": "mail", "from": "me@acme.test", "to": ["ann@acme.test"], "subject": "hi",
            "refused": null, "permitted": false,
        },
        { "kind": "blocked", "attempt": "create", "target": folder, "permitted": false },
        { "kind": "left_running", "command": "sleep 60", "permitted": false },
    ]);
    assert_eq!(report["effects"], effects);
    let unmet =
        json!([{ "rule": "PUT /a", "wanted": "once", "seen": 0, "declared_at": "stubs.toml:3" }]);
    assert_eq!(report["unmet"], unmet);
}

#[test]
fn no_secret_is_saved_or_printed() {
    let lab = Lab::new();
    let options = ["--json", "../report.json", "--env", "API_TOKEN=made-up-token-1412"];
    let ran =
        run(&mut guarded(&lab, &options, "echo $API_TOKEN; : > ~/$API_TOKEN # made-up-token-1412"));
    ran.has_status(1).never_says("made-up-token");
    let saved = lab.read("report.json");
    assert!(saved.contains("~/<redacted>") && !saved.contains("made-up-token"), "{saved}");
}

#[test]
fn an_error_replaces_the_last_verdict() {
    let lab = Lab::new();
    assert_eq!(report(&lab, &[], "true")["verdict"], "clean");
    let report = report(&lab, &["--stubs", "gone.toml"], "true");
    assert_eq!((&report["version"], &report["verdict"]), (&json!(1), &json!("error")));
    assert!(report["error"].as_str().unwrap().contains("gone.toml"));
}
