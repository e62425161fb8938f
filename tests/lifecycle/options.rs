//! The attribute's options, and `capture`.

use std::fs;
use std::os::unix::fs::symlink;

use rstest::rstest;

use crate::run_case;
use crate::support::network::in_private_network;
use crate::support::{CASES, Lab, has_programs};

#[rstest]
fn it_passes(#[values("reads_its_variables", "writes_what_is_allowed", "captures")] name: &str) {
    let lab = Lab::new();
    run_case(&lab, name).passed();
    assert!(!lab.path("package/real").exists());
}

#[test]
fn a_glob_allows_nothing_beside_it() {
    run_case(&Lab::new(), "writes_beside_what_is_allowed")
        .failed()
        .says("but had 1 side effect")
        .says("created   out/beside")
        .says(r#"if 1 is intended: #[dry_test(allow_write = "out/**")]"#);
}

#[test]
fn a_fixture_keeps_its_modes_times_links_and_empty_folders() {
    let lab = Lab::new();
    lab.write("package/site/run.sh", "#!/bin/sh\n");
    let page = fs::File::open(lab.write("package/site/pages/index", "page")).unwrap();
    page.set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::create_dir(lab.path("package/site/empty")).unwrap();
    symlink("nowhere", lab.path("package/site/dangling")).unwrap();
    symlink("pages/index", lab.path("package/site/link")).unwrap();
    run_case(&lab, "reads_its_fixture").passed();
}

#[test]
fn a_missing_fixture_is_named_and_the_body_does_not_run() {
    let lab = Lab::new();
    run_case(&lab, "lacks_its_fixture")
        .failed()
        .says(lab.path("package/no-such-folder").to_str().unwrap())
        .never_says("the body ran");
}

#[test]
fn a_bad_configuration_stops_the_run() {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "\nguard = \"off\"\n");
    run_case(&lab, "empty")
        .has_status(2)
        .says("dry-test.toml:2")
        .says("off")
        .never_says("running 1 test");
}

#[test]
fn decoys_are_followed_into_files() {
    run_case(&Lab::new(), "spreads_its_decoys")
        .failed()
        .says("carried the decoy BILLING_KEY")
        .says("carried the decoy ~/.config/acme/key");
}

#[test]
fn a_capture_excuses_only_what_it_hands_over() {
    run_case(&Lab::new(), "leaks_around_a_capture")
        .failed()
        .says("but had 2 side effects")
        .says("created   before")
        .says("created   after");
    run_case(&Lab::new(), "panics_inside_a_capture").failed().says("created   unseen");
}

#[test]
fn some_closed_ports_count_and_some_reach_the_sinks() {
    in_private_network(&[CASES], || {
        run_case(&Lab::new(), "finds_a_database_port_closed")
            .failed()
            .says("blocked   connect 127.0.0.1:5432");
        if has_programs(&["curl"]) {
            run_case(&Lab::new(), "finds_a_mail_port_closed").passed();
        }
    });
}
