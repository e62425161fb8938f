//! A dry run that leaks, and the test that catches it.

use dry_test::dry_test;

/// The code under test. Its dry run skips the upload, but not the cache.
fn sync(is_dry: bool) {
    std::fs::write("usage.json", "{}").unwrap();
    if !is_dry {
        println!("uploading");
    }
    std::fs::remove_file("usage.json").unwrap();
}

#[dry_test]
fn a_dry_run_changes_nothing() {
    sync(true);
}
