//! `write` and `connect`, behind which the guard sees nothing.

use std::io::Read;
use std::net::TcpListener;
use std::sync::mpsc;
use std::{fs, thread};

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::{Lab, has_programs, run, subject};
use crate::{GUARDED, SUBJECT, Way, grant};

/// Gives the server's address, and a message for each connection that has ended.
fn decoy_server() -> (String, mpsc::Receiver<()>) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (reached, arrivals)) = (server.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        for client in server.incoming() {
            let _ = reached.send(());
            let _ = client.unwrap().read(&mut [0]);
        }
    });
    (address.to_string(), arrivals)
}

fn send_to(address: &str) -> String {
    format!("bash -c 'echo x > /dev/tcp/{}'", address.replace(':', "/"))
}

#[rstest]
fn the_verdict_names_each_grant_that_was_used(#[values(Way::Run, GUARDED)] way: Way) {
    let (lab, (address, _arrivals)) = (Lab::new(), decoy_server());
    let (used, unused) = (lab.write("production/used", ""), lab.write("production/unused", ""));
    grant(&lab, &format!("connect = '{address}'\nwrite = [{used:?}, {unused:?}]"));
    run(&mut way.script(&lab, &format!("{}; echo x > {used:?}", send_to(&address))))
        .has_status(0)
        .says(&format!("granted: connect {address}"))
        .says(&format!("granted: write {}", used.display()))
        .never_says("/unused")
        .never_says("no side effects");
    run(&mut way.script(&lab, "true")).has_status(0).never_says("grant");
}

#[test]
fn json_names_them_too() {
    let lab = Lab::new();
    let file = lab.write("production/used", "");
    grant(&lab, "write = '../production/used'");
    run(&mut lab.dry_test(&["run", "--json=../report.json", "--", "tee", "../production/used"]))
        .has_status(0);
    let report: Value = serde_json::from_str(&lab.read("report.json")).unwrap();
    assert_eq!(report["grants_used"], json!([{ "key": "write", "target": file }]));
}

#[test]
fn a_source_that_a_grant_reaches_is_audited_without_being_asked() {
    let lab = Lab::new();
    lab.write("production/books/ledger.csv", "");
    lab.write("production/other/notes", "");
    let audit = |name| format!("[[audit]]\nname = '{name}'\ndir = '../production/{name}'\n");
    grant(&lab, &format!("write = '../production/books'\n{}{}", audit("books"), audit("other")));
    run(&mut Way::Run.script(&lab, "true"))
        .has_status(0)
        .says("books unchanged")
        .never_says("other");
    run(&mut Way::Run.script(&lab, "echo row >> ../production/books/ledger.csv"))
        .has_status(1)
        .says("changed audited data")
        .says("ledger.csv");
}

#[test]
fn a_server_whose_url_is_missing_may_be_behind_the_grant() {
    let lab = Lab::new();
    grant(&lab, "connect = '127.0.0.1:9'\n[[audit]]\nname = 'shop'\npostgres = 'env:NO_SUCH_URL'");
    run(&mut Way::Run.script(&lab, "true")).has_status(2).says("NO_SUCH_URL is not set");
}

#[rstest]
fn the_switch_check_uses_neither(#[values(true, false)] from_rust: bool) {
    let (lab, (address, arrivals)) = (Lab::new(), decoy_server());
    let rows = lab.write("home/rows", "readable\n");
    grant(&lab, &format!("connect = '{address}'\nwrite = {rows:?}"));
    let script = format!(
        "grep -q readable {rows:?} && case $MODE in dry) echo would;; \
         live) {}; echo row >> {rows:?}; echo did;; *) false;; esac",
        send_to(&address)
    );
    let mut check = Way::Test("checks_a_switch").script(&lab, &script);
    if !from_rust {
        check =
            lab.dry_test(&["switch", "MODE", "--dry=dry", "--live=live", "--", "sh", "script.sh"]);
    }
    run(&mut check).has_status(0).says("is sound").says("blocked   write ~/rows");
    assert_eq!(
        (fs::read_to_string(&rows).unwrap().as_str(), arrivals.try_recv().ok()),
        ("readable\n", None)
    );

    run(Way::Run.script(&lab, &script).env("MODE", "live")).has_status(0);
    assert_eq!(
        (fs::read_to_string(&rows).unwrap().as_str(), arrivals.recv()),
        ("readable\nrow\n", Ok(()))
    );
}

#[rstest]
fn without_a_kernel_guard_the_switch_check_runs_nothing(#[values(true, false)] from_rust: bool) {
    if !has_programs(&["strace"]) {
        return;
    }
    let lab = Lab::new();
    let ran_at_all = lab.path("production/ran");
    lab.write("package/script.sh", &format!("touch {ran_at_all:?}"));
    lab.write("package/dry-test.toml", "guard = 'best-available'");
    let mut check = lab.command("strace");
    check.args(["-f", "-o", "/dev/null", "-e", "inject=seccomp:error=ENOSYS"]);
    match from_rust {
        true => check.arg(subject(SUBJECT)).args(["--exact", "checks_a_switch"]),
        false => check.arg(env!("CARGO_BIN_EXE_dry-test")).args([
            "switch",
            "MODE",
            "--dry=dry",
            "--live=live",
            "--",
            "sh",
            "script.sh",
        ]),
    };
    run(&mut check).says("the check needs the kernel guard");
    assert!(!ran_at_all.exists());
}
