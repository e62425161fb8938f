//! What a sealed run that has failed says of its variables and grants.

use rstest::rstest;

use crate::scene::{KEY_VARIABLE, Scene};

fn scene(tests: &str, variable: &str) -> Scene {
    let mut scene = Scene::new();
    scene.attempt("env", KEY_VARIABLE);
    scene.configure(&format!(
        "[[grant]]\ntests = '{tests}'\nreason = 'staging'\nenv = '{variable}'"
    ));
    scene
}

#[rstest]
#[case::shared(
    "*::fails",
    "leaves out ledger::live_read and 2 other plain tests in the same process"
)]
#[case::misspelt("*::falls", "names no plain test that ran, such as sealed::ledger::live_read")]
fn it_says_why_a_grant_did_not_reach_it(#[case] tests: &str, #[case] why: &str) {
    let scene = scene(tests, KEY_VARIABLE);
    scene.sealed(&["fails", "ledger"]).failed().says("the grant \"staging\" did not").says(why);
    scene.sealed(&["ledger"]).passed().never_says("grant");
}

#[test]
fn the_way_that_it_offers_gets_the_grant() {
    let scene = scene("*::fails", KEY_VARIABLE);
    scene.sealed(&["fails", "ledger"]).says("cargo test -- --exact process::fails");
    let alone = scene.sealed(&["--exact", "process::fails"]);
    alone.failed().never_says("did not reach").never_says(KEY_VARIABLE);
}

#[test]
fn a_command_has_no_tests_that_a_grant_could_name() {
    let ran = |variable| {
        let scene = scene("*::fails", variable);
        scene.run(&mut scene.lab.dry_test(&["seal", "--", "false"]))
    };
    ran(KEY_VARIABLE).says("the seal knows no test's name");
    ran("UNSET_KEY").never_says("did not reach");
}

#[test]
fn a_variable_that_the_sources_name_comes_first() {
    let scene = Scene::new();
    scene.lab.write("package/src/lib.rs", r#"var("GIT_DIR")"#);
    let mut test = scene.lab.test("sealed", "process::fails");
    scene
        .run(test.env("GIT_DIR", "/made-up").env("A_TOKEN", "made-up"))
        .says("withheld: GIT_DIR, ");
}

#[test]
fn a_file_that_only_the_real_home_has_is_named() {
    let mut scene = Scene::new();
    scene.lab.write("home/.config/acme/settings", "");
    scene.attempt("home", ".config/acme/settings");
    scene.attempt("home", ".config/acme/absent");
    scene.sealed(&["fails", "offline"]).failed().says("withheld: ~/.config/acme/settings; HOME");
    scene.sealed(&["offline"]).passed().never_says("withheld");
}
