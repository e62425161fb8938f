//! The checks under a bare `#[dry_test]`. The broken programs must fail.

mod checks;

use dry_test::dry_test;

// ANCHOR: billing
#[dry_test]
fn broken_billing() {
    checks::billing_dry_run_succeeds(env!("CARGO_BIN_EXE_billing-broken"));
}
// ANCHOR_END: billing

#[dry_test]
fn fixed_billing() {
    checks::billing_dry_run_succeeds(env!("CARGO_BIN_EXE_billing-fixed"));
}

// ANCHOR: launcher
#[dry_test]
fn broken_launcher() {
    checks::launcher_dry_run_names_the_command("launch-broken.sh");
}
// ANCHOR_END: launcher

#[dry_test]
fn fixed_launcher() {
    checks::launcher_dry_run_names_the_command("launch-fixed.sh");
}

// ANCHOR: colony
#[dry_test]
fn broken_colony() {
    checks::colony_writes_to_staging(env!("CARGO_BIN_EXE_colony-broken"));
}
// ANCHOR_END: colony

#[dry_test]
fn fixed_colony() {
    checks::colony_writes_to_staging(env!("CARGO_BIN_EXE_colony-fixed"));
}
