use crate::syntax::Unusual::{Accept, Refuse};
use crate::syntax::*;

fn sorts<T>(rule: impl Fn(&str) -> Result<T, Problem>, good: &[&str], bad: &[&str]) {
    good.iter().for_each(|text| assert!(rule(text).is_ok(), "{text:?} was refused"));
    bad.iter().for_each(|text| assert!(rule(text).is_err(), "{text:?} was accepted"));
}

#[test]
fn timeouts() {
    let milliseconds = |text| time_limit(text).unwrap().as_millis();
    assert_eq!(["250ms", "30s", "2m", "1h"].map(milliseconds), [250, 30_000, 120_000, 3_600_000]);
    assert_eq!(["1m30s", "1.5min", " 1 m 30 seconds "].map(milliseconds), [90_000; 3]);
    sorts(time_limit, &[], &["", "30", "s", "0s", "-1s", "+1s", "9999999999999999h"]);
    sorts(time_limit, &["1µs", "2days"], &["1m30", ".5s", "1.s", "1.2.3s", "1S", "1s,2s"]);
}

#[test]
fn globs() {
    let strict = |text: &str| glob(text, Refuse);
    sorts(
        strict,
        &["**", "out/**", "~/.cache/**", "$TMPDIR/*.log", "a..b", "[]]", "[!a-c]x", "~lock"],
        &["", "~", "~/", "/tmp/../x", "~//x", "C:\\x", "..", "a/../../b", "~/../x", "$HOME/x"],
    );
    sorts(
        strict,
        &["/tmp/plan.*", "./"],
        &["/tmp", "/tmpx/y", "$TMPDIR", "out**", "***", "[a", "[]", "[a]["],
    );
    sorts(|text| glob(text, Accept), &["~/", "$HOME/x"], &["~/../x", "/etc/x", "out**", "[a"]);
}

#[test]
fn decoys() {
    sorts(
        |text| decoy(text, Refuse),
        &["KEY", "_k2", "~/.aws/credentials", ".env", ".env.local", "prod.env", ".dev.vars"],
        &["", "2K", "A=b", "/k", "~/", "~/../k", "../.env", ".envrc"],
    );
    sorts(|text| decoy(text, Accept), &["app.key", "~/./k"], &["", "A=b", "/k", "~/", "~/../k"]);
}

#[test]
fn variable_names() {
    let good = ["A", "app.mode", "CARGO_BIN_EXE_a-b"];
    sorts(|text| variable_name(text, Refuse), &good, &["", "A=B", "A B"]);
    sorts(|text| variable_name(text, Accept), &["A B"], &["", "A=B"]);
}

fn expanded(text: &str) -> String {
    template(text).unwrap();
    expand::<()>(text, |name| Some(Ok(format!("<{name}>")))).unwrap()
}

#[test]
fn placeholders_and_escapes_are_kept() {
    assert_eq!(
        ["", "{http}/v1", "{smtp}{workspace}{manifest_dir}", "{{home}}", "{{{http}}}"]
            .map(expanded),
        ["", "<http>/v1", "<smtp><workspace><manifest_dir>", "{home}", "{<http>}"]
    );
}

#[test]
fn other_braces_are_text() {
    assert_eq!(expanded(r#"{"a":{"b":1}}"#), r#"{"a":{"b":1}}"#);
    assert_eq!(expanded(r#"{"url":"{http}"}"#), r#"{"url":"<http>"}"#);
    assert_eq!(expanded("} {} a{2,3} {"), "} {} a{2,3} {");
    assert_eq!(expanded(&verbatim_but_for(&["http"], "{{a}} {b} {http}")), "{{a}} {b} <http>");
}

#[test]
fn an_unknown_placeholder_is_named_beside_the_known_ones() {
    let problem = template("{htpp}/v1").unwrap_err().to_string();
    assert!(problem.contains("{htpp}") && problem.contains("{http}, {smtp}"), "{problem}");
}
