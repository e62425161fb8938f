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

#[test]
fn without_a_live_value() {
    Switch::new("MODE").dry("dry").check(always_on);
}
