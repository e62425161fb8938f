//! A binary that links dry-test, but holds no `#[dry_test]` and no `seal!()`.
#![cfg(unix)]

mod attempts;

#[test]
fn plain() {
    attempts::make_all("plain");
}

#[test]
fn checks_a_switch() {
    dry_test::Switch::new("MODE").dry("dry").live("live").check(|| attempts::make_all("switch"));
}
