//! The examples of "Files" and "The attribute".

use std::fs;

use dry_test::{Dry, dry_test};

// ANCHOR: fixture
#[dry_test(fixture = "book/examples/site", allow_write = "out/**")]
fn the_build_writes_only_its_output() {
    let page = fs::read_to_string("index.md").unwrap();
    fs::create_dir("out").unwrap();
    fs::write("out/index.html", format!("<p>{page}</p>")).unwrap();
}
// ANCHOR_END: fixture

// ANCHOR: files
#[dry_test(files = "book/examples/site")]
fn the_page_is_where_the_package_has_it() {
    assert!(fs::exists("book/examples/site/index.md").unwrap());
}
// ANCHOR_END: files

// ANCHOR: capture
#[dry_test]
fn the_lock_file_is_removed_again(dry: Dry) {
    let effects = dry.capture(|| {
        fs::write("app.lock", "").unwrap();
        fs::remove_file("app.lock").unwrap();
    });
    assert_eq!(effects.lines(), ["created app.lock, then deleted it"]);
}
// ANCHOR_END: capture

// ANCHOR: env
#[dry_test(env(AGENT_MODE = "dry", API_URL = "{http}/v1"), timeout = "30s")]
fn the_test_sees_only_what_it_declares(dry: Dry) {
    assert_eq!(std::env::var("API_URL").unwrap(), dry.http().url() + "/v1");
    assert!(std::env::var("DATABASE_URL").is_err());
}
// ANCHOR_END: env
