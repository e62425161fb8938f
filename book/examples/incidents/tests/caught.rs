//! Each leak is real, is stopped, and is reported as the book shows.
//! `UPDATE_BOOK=1` rewrites the reports.
#![cfg(target_os = "linux")]

use std::sync::LazyLock;
use std::{env, fs};

use incidents::demo::{LIVE_KEY, Subjects};
use rstest::rstest;

/// With the packages that `cargo test` selects, so that no dependency is built a second time.
static SUBJECTS: LazyLock<Subjects> =
    LazyLock::new(|| Subjects::build(&["dry-test", "dry-test-macros", "incidents"]).unwrap());

#[rstest]
#[case("billing", &["calls to the web server: 2", "calls to the mail relay: 1", "outbox.db changed"])]
#[case("launcher", &["calls to the web server: 1"])]
#[case("colony", &["colony.db changed"])]
fn a_plain_test_passes_and_leaks(#[case] incident: &str, #[case] damage: &[&str]) {
    let outcome = SUBJECTS.unguarded(incident).unwrap();
    assert!(outcome.passed, "{}", outcome.output);
    assert_eq!(outcome.damage, damage);
}

#[rstest]
fn a_dry_test_fails_and_nothing_leaks(#[values("billing", "launcher", "colony")] incident: &str) {
    let outcome = SUBJECTS.broken(incident).unwrap();
    assert!(!outcome.passed && outcome.damage.is_empty(), "{outcome:?}");
    assert!(!outcome.output.contains(LIVE_KEY));

    let report = outcome.report.expect(&outcome.output) + "\n";
    let in_book = format!("{}/reports/{incident}.txt", env!("CARGO_MANIFEST_DIR"));
    if env::var_os("UPDATE_BOOK").is_some() {
        fs::write(&in_book, &report).unwrap();
    }
    assert_eq!(report, fs::read_to_string(in_book).unwrap());
}

#[rstest]
fn the_fix_passes(#[values("billing", "launcher", "colony")] incident: &str) {
    let outcome = SUBJECTS.fixed(incident).unwrap();
    assert!(outcome.passed && outcome.damage.is_empty(), "{outcome:?}");
}
