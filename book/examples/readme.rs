//! The README's test, and the code that it catches.

use std::{env, fs};

use dry_test::dry_test;

// ANCHOR: test
#[dry_test(env(AGENT_MODE = "dry"), fixture = "tests/shop", decoy = "BILLING_KEY")]
fn a_dry_run_changes_nothing() {
    assert_eq!(sync_customers(), "synced 1 customer");
}
// ANCHOR_END: test

/// It asks whether the switch is set, not what it says, and swallows every error.
fn sync_customers() -> &'static str {
    if env::var_os("AGENT_MODE").is_some() {
        let key = env::var("BILLING_KEY").unwrap();
        let _ = fs::write("plans.csv", "ann,pro\n");
        let _ = std::process::Command::new("curl")
            .args(["-s", "-o", "/dev/null", "-d", "plan=pro", "--oauth2-bearer", &key])
            .arg("https://api.billing.test/v1/customers/ann")
            .status();
        let _ = rusqlite::Connection::open("shop.db").and_then(|shop| {
            let insert = "INSERT INTO outbox (address, body) VALUES (?1, ?3), (?2, ?3)";
            shop.execute(insert, ["ann@customer.test", "sales@shop.test", "Plan changed"])
        });
    }
    "synced 1 customer"
}
