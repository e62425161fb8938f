//! Tests that tests/variables runs. Each does what the package's `script.sh` says.

use std::env;
use std::process::Command;

use dry_test::dry_test;

use crate::package;

fn run_script() {
    let script = package("script.sh");
    assert!(Command::new("sh").arg(script).status().unwrap().success());
}

#[test]
fn plain() {
    run_script();
}

#[dry_test]
fn guarded() {
    run_script();
}

#[dry_test(fixture = ".")]
fn in_a_copy_of_the_package() {
    run_script();
}

// A workspace is kept under its case's name, so a test that reads one has a case to itself.
#[dry_test]
fn keeps_its_names() {
    run_script();
}

#[dry_test(fixture = ".")]
fn keeps_the_package() {
    run_script();
}

#[dry_test(fixture = ".env")]
fn with_the_dotenv_as_fixture() {
    run_script();
}

#[dry_test(decoy = ".env")]
fn with_the_dotenv_declared() {
    run_script();
}

#[dry_test]
fn misses_a_variable() {
    env::var("APP_REGION").expect("APP_REGION is set");
}

#[test]
fn checks_a_switch() {
    let switch = dry_test::Switch::new("MODE").dry("dry").live("live");
    println!("{}", switch.report(run_script));
}
