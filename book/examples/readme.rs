//! The README's test, and the code that it catches.

use std::{env, fs};

use dry_test::dry_test;

// ANCHOR: test
#[dry_test(env(AGENT_MODE = "dry"), decoy = "BILLING_KEY")]
fn a_dry_run_changes_nothing() {
    assert_eq!(sync_customers(), "synced 1 customer");
}
// ANCHOR_END: test

/// It asks whether the switch is set, not what it says, and swallows every error.
fn sync_customers() -> &'static str {
    if env::var_os("AGENT_MODE").is_some() {
        let key = env::var("BILLING_KEY").unwrap();
        let _ = fs::write("sync.lock", "");
        let _ = std::process::Command::new("curl")
            .args(["-s", "-o", "/dev/null", "-d", "plan=pro", "--oauth2-bearer", &key])
            .arg("https://api.billing.test/v1/customers/ann")
            .status();
        let outbox = env::var("CARGO_MANIFEST_DIR").unwrap() + "/outbox.db";
        let _ = rusqlite::Connection::open(outbox).and_then(|outbox| {
            outbox.execute("INSERT INTO mails (address) VALUES ('ann@a.test'), ('bob@b.test')", [])
        });
        let _ = fs::remove_file("sync.lock");
    }
    "synced 1 customer"
}
