//! The control: under a plain `#[test]` the broken programs pass, and reach production.

mod checks;

#[test]
fn broken_billing() {
    checks::billing_dry_run_succeeds(env!("CARGO_BIN_EXE_billing-broken"));
}

#[test]
fn broken_launcher() {
    checks::launcher_dry_run_names_the_command("launch-broken.sh");
}

#[test]
fn broken_colony() {
    checks::colony_writes_to_staging(env!("CARGO_BIN_EXE_colony-broken"));
}
