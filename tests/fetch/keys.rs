//! A real key goes to its own hosts, and nowhere else.

use crate::api::{Api, KEY_TAIL, KEYS};
use crate::support::run;

#[test]
fn a_decoy_becomes_the_key_however_it_is_written_and_the_reply_has_the_decoy_again() {
    let api = Api::start();
    api.grant(&format!("fetch = ['GET API/v1/*', 'POST API/v1/echo']\n{KEYS}"));
    // Reversed, or the redactor would hide a key that did arrive.
    let script = r#"{
        curl -si -u "ann:$BILLING_KEY" "$API/v1/echo?k=$BILLING_KEY"; echo
        get -d "k=$BILLING_KEY" $API/v1/echo
        get --json "[\"$BILLING_KEY\"]" $API/v1/echo
        env; } | rev"#;
    let text: String = api.run(script).has_status(0).text.chars().rev().collect();
    let encoded = format!("made-up%2Freal%2Bkey%3D{KEY_TAIL}");
    assert_eq!(
        api.heard(),
        [
            format!("GET /v1/echo?k={encoded} ann:KEY"),
            format!("POST /v1/echo Bearer KEY k={encoded}"),
            r#"POST /v1/echo Bearer KEY ["KEY"]"#.into(),
        ]
    );
    assert!(!text.contains(KEY_TAIL) && !text.contains("FOR_READING"), "{text}");
    // The start of "ann:dry-test-decoy" in base64.
    for swapped in ["x-echo: dry-test-decoy-", r#""url": "dry-test-decoy-"#, "YW5uOmRyeS10ZXN0LWRl"]
    {
        assert!(text.contains(swapped), "{swapped} is missing from {text}");
    }
}

#[test]
fn another_grants_host_gets_only_the_decoy() {
    let api = Api::start();
    api.grant(&format!(
        "fetch = 'GET API/v1/*'\n{KEYS}\n[[grant]]\nreason = 'r'\nfetch = 'GET API/open'"
    ));
    api.run("get $API/open").has_status(0);
    assert!(api.heard()[0].starts_with("GET /open Bearer dry-test-decoy-"));
}

#[test]
fn a_reply_that_cannot_be_searched_is_not_passed_on() {
    let api = Api::start();
    api.grant(&format!("fetch = 'GET API/v1/*'\n{KEYS}"));
    api.run("get $API/v1/brotli").has_status(1).says("encoding \"br\"").never_says("\"path\"");
}

/// The case searches its own memory. It finds the key where `env` grants that, as a control.
#[test]
fn no_real_key_is_in_a_tests_memory() {
    let api = Api::start();
    let search = |command: &mut std::process::Command| {
        let url = format!("postgres://app:{KEY_TAIL}@db.test/app");
        run(api.equip(command).env("CARGO_PKG_API", &api.url).env("DATABASE_URL", url))
    };
    api.grant(&format!("fetch = 'GET API/v1/*'\n{KEYS}"));
    let case = api.lab.case("the_key_is_not_in_memory");
    let mut sealed = api.lab.dry_test(&["seal", "--"]);
    sealed.arg(case.get_program()).args(case.get_args());
    for mut command in [case, sealed] {
        search(&mut command).passed().never_says(KEY_TAIL);
        assert_eq!(api.heard(), ["GET /v1/echo Bearer KEY"]);
    }
    api.grant(&format!("fetch = 'GET API/v1/*'\n{KEYS}\nenv = 'DATABASE_URL'"));
    search(&mut api.lab.case("the_key_is_not_in_memory")).failed().says("the key is in");
}
