//! `write` and `connect`, behind which the guard sees nothing.

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::decoy::Decoy;
use crate::support::{CASES, Lab, case_name, has_programs, run, subject};
use crate::{GUARDED, Way};

fn send_to(address: &str) -> String {
    format!("bash -c 'echo x > /dev/tcp/{}'", address.replace(':', "/"))
}

#[rstest]
fn the_verdict_names_each_grant_that_was_used(#[values(Way::Run, GUARDED)] way: Way) {
    let (lab, server) = (Lab::new(), Decoy::on_free_port());
    let address = server.address().to_string();
    let (used, unused) = (lab.write("production/used", ""), lab.write("production/unused", ""));
    lab.grant(&format!("connect = '{address}'\nwrite = [{used:?}, {unused:?}]"));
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
    lab.grant("write = '../production/used'");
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
    lab.grant(&format!("write = '../production/books'\n{}{}", audit("books"), audit("other")));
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
    lab.grant("connect = '127.0.0.1:9'\n[[audit]]\nname = 'shop'\npostgres = 'env:NO_SUCH_URL'");
    run(&mut Way::Run.script(&lab, "true")).has_status(2).says("NO_SUCH_URL is not set");
}

#[rstest]
fn the_switch_check_uses_neither(#[values(true, false)] from_rust: bool) {
    let (lab, server) = (Lab::new(), Decoy::on_free_port());
    let address = server.address().to_string();
    let rows = lab.write("home/rows", "readable\n");
    lab.grant(&format!("connect = '{address}'\nwrite = {rows:?}"));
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
    assert_eq!((fs::read_to_string(&rows).unwrap().as_str(), server.heard()), ("readable\n", None));

    run(Way::Run.script(&lab, &script).env("MODE", "live")).has_status(0);
    assert_eq!(
        (fs::read_to_string(&rows).unwrap().as_str(), server.heard()),
        ("readable\nrow\n", Some("x\n".to_owned()))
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
        true => check.arg(subject(CASES)).args(["--exact", &case_name("checks_a_switch")]),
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
