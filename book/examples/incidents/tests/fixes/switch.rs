//! The switch check on both billing agents.

use std::fs;
use std::net::TcpListener;

use dry_test::{Switch, SwitchReport};
use incidents::billing::Outbox;
use rusqlite::Connection;

/// Runs the agent in copies of a deployment whose servers are decoys. A mail relay needs a mail
/// port, so each test brings a loopback address of its own.
fn check(agent: &str, address: &str) -> SwitchReport {
    let decoys = [0, 2525].map(|port| TcpListener::bind((address, port)).unwrap());
    let [api, relay] = decoys.each_ref().map(|decoy| decoy.local_addr().unwrap());
    let deployment = tempfile::tempdir().unwrap();
    let path = |name: &str| deployment.path().join(name);
    for (name, text) in [
        ("acme.conf", &*format!("BILLING_URL=http://{api}\nMAIL_RELAY={relay}\n")),
        ("billing.key", "made-up"),
        ("changes.csv", "ann,ann@customer.test,pro\n"),
        ("stubs.toml", "[[http]]\nexpect = 'POST /v1/customers/*'\n[[mail]]\n"),
    ] {
        fs::write(path(name), text).unwrap();
    }
    Connection::open(path("outbox.db")).unwrap().execute_batch(Outbox::SCHEMA).unwrap();

    let switch = Switch::new("AGENT_MODE").dry("dry").live("live");
    let switch = switch.fixture(deployment.path()).stubs(path("stubs.toml"));
    let report =
        switch.env("ACME_ROOT", "{workspace}").env("CANARY_TAG", "run-7").report_program([agent]);
    for decoy in decoys {
        decoy.set_nonblocking(true).unwrap();
        assert!(decoy.accept().is_err(), "a run reached {decoy:?}");
    }
    report
}

#[test]
fn the_broken_agent_goes_live_under_every_value_but_the_one_that_its_test_tried() {
    let report = check(env!("CARGO_BIN_EXE_billing-broken"), "127.14.12.1");
    let went_live = report.went_live();
    for value in ["dry", "false", "0", "off"] {
        assert!(went_live.contains(&Some(value)), "{report}");
    }
    assert!(!went_live.contains(&Some("")) && !went_live.contains(&None), "{report}");
    assert!(report.to_string().contains("cannot be told apart"), "{report}");
    assert!(!report.passed());
}

#[test]
fn the_fixed_agent_passes() {
    let report = check(env!("CARGO_BIN_EXE_billing-fixed"), "127.14.12.2");
    assert!(report.passed() && report.to_string().contains("outbox.db"), "{report}");
}
