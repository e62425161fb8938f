//! Switch checks, of which those on broken switches must fail.

#[path = "../../../book/examples/switch/sound.rs"]
mod sound;

use std::time::Duration;
use std::{env, fs, process, thread};

use dry_test::{Switch, dry_test};

fn switch() -> Switch {
    Switch::new("MODE").dry("dry").live("live")
}

fn is_live() -> bool {
    match env::var("MODE").as_deref() {
        Ok("dry") => false,
        Ok("live") => true,
        _ => process::exit(64),
    }
}

fn always_on() {
    if env::var("MODE").is_ok_and(|mode| !mode.is_empty()) {
        fs::write("outbox", "mail").unwrap();
    }
    println!("done");
}

#[test]
fn broken_from_a_plain_test() {
    switch().check(always_on);
}

#[dry_test]
fn broken_from_a_guarded_test() {
    switch().check(always_on);
}

#[dry_test]
fn a_report_names_the_values_and_leaves_the_test_no_effects() {
    let report = switch().report(|| {
        if env::var("MODE").map_or(true, |mode| mode.eq_ignore_ascii_case("live")) {
            fs::write("outbox", "mail").unwrap();
        }
    });
    assert!(!report.passed());
    assert_eq!(report.went_live(), [None, Some("LIVE"), Some("Live")]);
}

#[test]
fn every_run_starts_afresh_with_the_options() {
    let switch = switch().fixture("site").env("REGION", "north").decoy("KEY");
    switch.check(|| {
        assert_eq!(fs::read_to_string("ledger").unwrap(), "as it was");
        assert_eq!(env::var("REGION").unwrap(), "north");
        assert!(env::var("KEY").is_ok());
        if is_live() {
            fs::write("ledger", "changed").unwrap();
            println!("changed");
        }
    });
}

#[test]
fn a_function_declares_its_own_stubs() {
    switch().check(|| {
        use std::io::{Read, Write};
        let http = dry_test::Dry::current().http();
        http.stub("GET /plans").reply(200);
        http.expect("POST /invoices").reply(201);
        let method_and_path = if is_live() { "POST /invoices" } else { "GET /plans" };
        let address = http.url().trim_start_matches("http://").to_owned();
        let mut sink = std::net::TcpStream::connect(address).unwrap();
        write!(sink, "{method_and_path} HTTP/1.0\r\nHost: api.test\r\n\r\n").unwrap();
        let mut status_line = [0; 12];
        sink.read_exact(&mut status_line).unwrap();
        println!("{}", String::from_utf8_lossy(&status_line));
    });
}

#[test]
fn a_hang_is_no_refusal() {
    switch().timeout(Duration::from_secs(2)).check(|| {
        if env::var("MODE").as_deref() == Ok("nil") {
            thread::sleep(Duration::from_secs(60));
        }
        if is_live() {
            fs::write("outbox", "mail").unwrap();
            println!("queued");
        }
    });
}

#[test]
fn a_program() {
    let script =
        r#"case $MODE in dry) echo would;; live) echo did; touch outbox;; *) exit 1;; esac"#;
    assert!(!switch().report_program(["sh", "-c", "touch outbox"]).passed());
    switch().stubs("stubs.toml").check_program(["sh", "-c", script]);
}

fn boolean() -> Switch {
    Switch::new("DRY_RUN").preset_bool().dry("true")
}

fn live_only_if_false() {
    fs::write("agent.log", "started").unwrap();
    if env::var("DRY_RUN").map_or(true, |value| value == "false") {
        fs::write("outbox", "mail").unwrap();
        println!("queued");
    }
}

#[test]
fn a_boolean_with_a_log() {
    boolean().fail_safe().live_by_default().allow_write("agent.log").check(live_only_if_false);
}

#[test]
fn a_boolean_that_lacks_an_option() {
    boolean().live_by_default().allow_write("agent.log").check(live_only_if_false);
}

#[test]
fn flags_and_arguments() {
    let script = "test -e site/ledger && case $1 in -n|[Dd][Rr][Yy]) echo would;; \
                  ''|live) touch outbox;; *) exit 1;; esac";
    let words = ["sh", "-c", script, "sh"];
    Switch::flag("-n").files("site").check_program(words);
    assert_eq!(Switch::live_flag("-n").files("site").report_program(words).went_live(), [None]);
    let in_argument = switch().any_case().files("site");
    let report = in_argument.report_program(words.into_iter().chain(["{value}"]));
    assert_eq!(report.went_live(), [Some("")]);
}

#[test]
fn a_flag_for_a_function() {
    Switch::flag("-n").check(always_on);
}

#[test]
fn a_flag_that_is_a_boolean() {
    Switch::flag("-n").preset_bool().check_program(["true"]);
}

#[test]
fn a_flag_as_a_name() {
    Switch::new("--dry-run").dry("1").live("0").check_program(["true"]);
}

#[test]
fn without_a_live_value() {
    Switch::new("MODE").dry("dry").check(always_on);
}
