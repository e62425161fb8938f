//! What holds for `--json` and `--junit` on all four subcommands.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::under::PYTHON;
use crate::support::{Lab, eventually, has_programs, run, skip};

pub const SWITCH: &str = "switch MODE --dry=dry --live=live";
const FILES: &str = "--json=out/report.json --junit=out/report.xml";

/// It needs only Python's own library.
const READER: &str = "
import json, sys, xml.etree.ElementTree as xml
[suite] = xml.parse(sys.argv[1]).getroot()
print(json.dumps([
    dict(name=case.get('name'), state='Passed', text=case.findtext('system-out'))
    if it is None or it.tag == 'system-out'
    else dict(name=case.get('name'), state=it.tag.title(), message=it.get('message'), text=it.text)
    for case in suite for it in list(case) or [None]
]))";

/// Its package has a folder for reports, and audits `production`.
pub fn lab() -> Lab {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "[[audit]]\nname = 'books'\ndir = '../production'\n");
    std::fs::create_dir(lab.path("package/out")).unwrap();
    lab
}

/// A subcommand with its options, and both files, on a shell script.
pub fn reporting(lab: &Lab, line: &str, script: &str) -> Command {
    let mut command = lab.with_default_signals(env!("CARGO_BIN_EXE_dry-test"));
    command.args(line.split(' ')).args(FILES.split(' ')).args(["--", "sh", "-c", script]);
    command
}

pub fn json(lab: &Lab) -> Value {
    serde_json::from_str(&lab.read("package/out/report.json")).unwrap()
}

pub fn cases(lab: &Lab) -> Vec<Value> {
    let ran = run(lab.command(PYTHON).args(["-c", READER, "out/report.xml"]));
    serde_json::from_str(&ran.has_status(0).text).unwrap()
}

/// Such as `sh: Passed, the seal: Failure`.
pub fn states(lab: &Lab) -> String {
    let state = |case: &Value| format!("{}: {}", case["name"], case["state"]).replace('"', "");
    cases(lab).iter().map(state).collect::<Vec<_>>().join(", ")
}

#[rstest]
#[case("run", "true", 0, "clean", "sh: Passed")]
#[case("run", ": > ~/made", 1, "effects", "sh: Failure")]
#[case("run", "exit 7", 3, "failed", "sh: Failure")]
#[case("run --timeout=100ms", "sleep 60", 3, "failed", "sh: Failure")]
#[case("seal", "true", 0, "clean", "sh: Passed, the seal: Passed, the audit of books: Passed")]
#[case("seal", "exit 7", 3, "failed", "sh: Failure, the seal: Passed, the audit of books: Passed")]
#[case(
    "seal",
    "touch ../production/row; true",
    1,
    "effects",
    "sh: Passed, the seal: Failure, the audit of books: Passed"
)]
#[case("audit", "true", 0, "clean", "sh: Passed, the audit of books: Passed")]
#[case("audit", "exit 7", 3, "failed", "sh: Failure, the audit of books: Passed")]
#[case("audit", ": > ../production/row", 1, "effects", "sh: Passed, the audit of books: Failure")]
fn the_status_and_both_files_agree(
    #[case] line: &str,
    #[case] script: &str,
    #[case] status: i32,
    #[case] verdict: &str,
    #[case] expected: &str,
) {
    let lab = lab();
    run(&mut reporting(&lab, line, script)).has_status(status);
    assert_eq!((&json(&lab)["verdict"], &*states(&lab)), (&json!(verdict), expected));
}

#[rstest]
#[case("run", "true", "1 0 0")]
#[case("seal", "touch ../production/row; exit 7", "3 2 0")]
#[case("run --audit=unknown", "true", "1 0 1")]
fn a_junit_library_counts_what_the_suite_states(
    #[case] line: &str,
    #[case] script: &str,
    #[case] counts: &str,
) {
    const COUNT: &str = "
import junitparser
[suite] = junitparser.JUnitXml.fromfile('out/report.xml')
print(suite.tests, suite.failures, suite.errors)
suite.update_statistics()
print(suite.tests, suite.failures, suite.errors)";
    let lab = lab();
    if run(lab.command(PYTHON).args(["-c", "import junitparser"])).status != Some(0) {
        return skip("python3-junitparser");
    }
    run(&mut reporting(&lab, line, script));
    assert_eq!(run(lab.command(PYTHON).args(["-c", COUNT])).text, format!("{counts}\n{counts}\n"));
}

#[test]
fn a_switch_has_a_case_for_each_value() {
    let lab = lab();
    let script = "case $MODE in dry) echo dry;; live|yes) : > ~/made; echo live;; *) exit 1;; esac";
    run(&mut reporting(&lab, SWITCH, script)).has_status(1);
    let cases = cases(&lab);
    assert_eq!(cases.len(), json(&lab)["values"].as_array().unwrap().len() + 1);
    let failed: Vec<_> = cases.iter().filter(|case| case["state"] == "Failure").collect();
    let [whole, value] = failed[..] else { panic!("{failed:?}") };
    assert!(whole["text"].as_str().unwrap().contains("~/made"), "{whole}");
    assert_eq!(value["message"], "\"yes\" went live");
}

#[rstest]
fn an_error_replaces_the_last_verdict(#[values("run", SWITCH, "seal", "audit")] line: &str) {
    let lab = lab();
    run(&mut reporting(&lab, "run", "true")).has_status(0);
    lab.write("package/dry-test.toml", "gaurd = 'kernel'");
    run(&mut reporting(&lab, line, "true")).has_status(2);
    assert!(json(&lab)["error"].as_str().unwrap().contains("gaurd"));
    assert_eq!(states(&lab), "dry-test: Error");
}

#[test]
fn one_bad_path_leaves_no_old_verdict_in_the_other_file() {
    let lab = lab();
    run(&mut reporting(&lab, "run", "true")).has_status(0);
    run(&mut lab.dry_test(&["run", "--json=gone/a", "--junit=out/report.xml", "true"]))
        .has_status(2);
    assert!(cases(&lab)[0]["message"].as_str().unwrap().contains("gone/a"));
}

#[rstest]
fn a_signal_leaves_no_old_verdict(
    #[values("run", "seal", "audit")] line: &str,
    #[values(Signal::TERM, Signal::KILL)] signal: Signal,
) {
    let lab = lab();
    run(&mut reporting(&lab, line, "true")).has_status(0);
    let mut command = reporting(&lab, line, "echo ready; exec cat");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let _input = child.stdin.take();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    eventually("it catches SIGTERM", || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & (1 << (libc::SIGTERM - 1)) != 0
    });
    kill_process(Pid::from_child(&child), signal).unwrap();
    assert!(!child.wait().unwrap().success());
    if signal == Signal::TERM {
        assert_eq!(json(&lab)["outcome"], json!({ "kind": "signalled", "signal": 15 }));
        assert!(states(&lab).starts_with("sh: Failure"));
    } else {
        assert_eq!((&json(&lab)["verdict"], &*states(&lab)), (&json!("error"), "dry-test: Error"));
    }
}

#[rstest]
fn a_runner_may_clear_or_overwrite_the_files_without_blame(
    #[values("seal --strict", "audit")] line: &str,
    #[values("rm -r out", "seq 9999 | tee out/report.json > out/report.xml")] script: &str,
) {
    let lab = lab();
    run(&mut reporting(&lab, line, script)).has_status(0).never_says("report.");
    assert_eq!(json(&lab)["verdict"], "clean");
    assert!(states(&lab).starts_with("sh: Passed"));
}

#[test]
fn a_copy_of_the_folder_does_not_hold_them() {
    let lab = lab();
    run(&mut reporting(&lab, "run --fixture=.", "test -d out && rm -f out/*")).has_status(0);
}

#[test]
fn a_stream_gets_one_document_after_the_programs_output() {
    let ran = run(&mut Lab::new().dry_test(&["seal", "--json=/dev/stdout", "echo", "7"]));
    let read = serde_json::Deserializer::from_str(&ran.has_status(0).text).into_iter();
    let read: Vec<Value> = read.map(Result::unwrap).collect();
    assert_eq!((read.len(), &read[0], &read[1]["verdict"]), (2, &json!(7), &json!("clean")));
}

#[rstest]
#[case("run", "~/")]
#[case(SWITCH, "~/")]
#[case("seal", "../production/")]
#[case("audit", "../production/")]
fn users_text_stays_text_and_secrets_stay_out(#[case] line: &str, #[case] folder: &str) {
    let lab = lab();
    let script = format!("echo \"$ODD\" $API_TOKEN > {folder}\"$ODD $API_TOKEN\"");
    let line = if line == "audit" { line.to_owned() } else { format!("{line} --env=API_TOKEN") };
    let mut command = reporting(&lab, &line, &script);
    command.env("ODD", "<a b='\"'>&amp;]]>\u{1}\u{1b}[1m\r\u{ffff}");
    run(command.env("API_TOKEN", "made-up-token-1412")).has_status(1).never_says("made-up");
    let text: String = cases(&lab).iter().filter_map(|case| case["text"].as_str()).collect();
    for part in ["<a b='", r">&amp;]]>\u{1}\u{1b}[1m\r\u{ffff} <redacted>"] {
        assert!(text.contains(part), "{text}");
    }
    let json = json(&lab).to_string();
    assert!(json.contains("\\u0001\\u001b[1m\\r\u{ffff} <redacted>"), "{json}");
    assert!(!(json + &lab.read("package/out/report.xml")).contains("made-up"));
}

#[rstest]
fn an_audit_is_data_with_values_only_on_request(
    #[values("audit", "audit --show-values", "run")] line: &str,
) {
    if !has_programs(&["sqlite3"]) {
        return;
    }
    let lab = lab();
    let audit = "[[audit]]\nname = 'shop'\nsqlite = '../production/shop.db'";
    lab.grant(&format!("write = '../production'\n{audit}"));
    let sql = |text: &str| format!("sqlite3 ../production/shop.db \"{text}\"");
    let tables = "create table users (id integer primary key, plan, password); \
                  insert into users values (1, 'free', 'made-up-1'), (2, 'free', 'made-up-2')";
    run(lab.command("sh").args(["-c", &sql(tables)])).has_status(0);
    let change = "update users set plan = 'paid', password = 'made-up-3' where id = 2; \
                  create index by_plan on users (plan)";
    run(&mut reporting(&lab, line, &sql(change))).has_status(1);

    let shown = |value: Value, hidden: Value| if line.ends_with("values") { value } else { hidden };
    let row = |plan| shown(json!({ "plan": plan, "password": "<redacted>" }), json!({}));
    let mut audits = json(&lab)["audits"].take();
    audits[0].as_object_mut().unwrap().remove("report").unwrap();
    let expected = json!([{
        "name": "shop", "unchanged": false, "read": { "tables": 1, "rows": 2 },
        "left_out": [], "shared_blame": false,
        "tables": [{
            "name": "users", "added": 0, "removed": 0, "changed": 1,
            "first": [{
                "edit": "changed", "key": { "id": 2 }, "columns": ["plan", "password"],
                "before": row("free"), "after": row("paid"),
            }],
        }],
        "schema": [{
            "object": "index", "name": "by_plan", "edit": "added", "columns": {}, "before": null,
            "after": shown(json!("CREATE INDEX by_plan on users (plan)"), Value::Null),
        }],
    }]);
    pretty_assertions::assert_eq!(audits, expected);
}
