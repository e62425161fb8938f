//! The `#[dry_test]` attribute. Use it through the `dry-test` crate.
