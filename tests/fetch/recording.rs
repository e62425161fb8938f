//! What `fetch` brought is saved as a stubs file, which replays it offline.

use std::fs;

use pretty_assertions::assert_eq;

use crate::api::{Api, KEY_TAIL, KEYS};
use crate::support::{Ran, run};

const FILE: &str = "package/tests/api.toml";

fn recordable() -> Api {
    let api = Api::start();
    api.grant(&format!("fetch = ['GET API/v1/*', 'POST API/search', 'PUT API/v1/a']\n{KEYS}"));
    api
}

fn record(api: &Api, script: &str) -> Ran {
    run(&mut api.command(&["run", "--record=tests/api.toml"], script))
}

fn replay(api: &Api, script: &str) -> Ran {
    let words = ["run", "--stubs=tests/api.toml", "--decoy=BILLING_KEY"];
    run(api.command(&words, script).env_remove("FOR_READING"))
}

/// What the program printed, without the report.
fn printed(ran: &Ran) -> &str {
    ran.has_status(0).text.split_once("THE END").unwrap().0
}

#[test]
fn a_replay_gives_the_same_bytes_with_no_grant_key_or_server() {
    let mut api = recordable();
    let script = r#"
        get $API/v1/customers "$API/v1/a?page=2&b=1" $API/v1/a -L $API/v1/moved?/v1/b
        get $API/v1/job $API/v1/job $API/v1/job
        get $API/v1/logo | od -c
        for body in '{"q": "a"}' '{"q": "a", "n": null, "m": [1]}' '{"q": "b"}'; do get --json "$body" $API/search; done
        get -d q=a $API/search; get -d q=b $API/search; get -H content-type:text/plain -d '# a' $API/search
        echo THE END"#;
    let live = record(&api, script);
    live.says("recorded 15 requests in tests/api.toml");
    let first = api.lab.read(FILE);
    record(&api, script).has_status(0);
    assert_eq!(api.lab.read(FILE), first);

    api.stop();
    assert_eq!(printed(&replay(&api, script)), printed(&live));
    fs::remove_file(api.lab.path("package/dry-test.toml")).unwrap();
    assert_eq!(printed(&replay(&api, script)), printed(&live));
    replay(&api, r#"get --json '{"q": "b"}' $API/search"#).has_status(0).says(r#"\"b\""#);
    for unrecorded in ["$API/v1/a?page=3", "-d q=c $API/search"] {
        replay(&api, &format!("get {unrecorded}")).has_status(1);
    }
}

#[test]
fn the_books_recording_is_what_is_written() {
    let api = recordable();
    record(&api, "get $API/v1/customers").has_status(0);
    let written = api.lab.read(FILE).replace(&api.url, "https://api.billing.test");
    assert_eq!(written, include_str!("../../book/examples/fetch/recording.toml"));
}

#[test]
fn a_recording_holds_no_secret_and_still_matches() {
    let api = recordable();
    let script = r#"
        token=$(get $API/v1/login | cut -d'"' -f4)
        get -b session=my-cookie-1412 "$API/v1/echo?k=$BILLING_KEY" "$API/v1/b/$token?api_key=hunter22"
        get --json '{"password": "hunter22", "q": "a"}' $API/search
        get -d "password=hunter22&q=$token" $API/search"#;
    record(&api, script).has_status(0);
    let file = api.lab.read(FILE);
    for secret in [KEY_TAIL, "dry-test-decoy", "issued-", "cookie", "hunter22", "x-request-id"] {
        assert!(!file.contains(secret), "{secret} is in {file}");
    }
    replay(&api, script).has_status(0);
}

#[test]
fn no_write_is_sent_while_recording_and_a_failed_run_loses_nothing() {
    let mut api = recordable();
    let by_hand = "[[http]]\nstub = 'GET /by-hand'\n";
    api.lab.write(FILE, by_hand);
    record(&api, "get $API/v1/a; get -X PUT $API/v1/a; get -d a $API/v1/a").has_status(1);
    assert_eq!(api.heard(), ["GET /v1/a Bearer KEY"]);
    let first = api.lab.read(FILE);
    assert!(first.starts_with(by_hand) && first.contains("/v1/a"), "{first}");

    for script in ["get $API/v1/b; false", "get $API/v1/b; get -d a $API/v1/b", "true"] {
        record(&api, script).says("nothing was recorded");
    }
    api.stop();
    record(&api, "get $API/v1/b").has_status(1).says("nothing was recorded");
    assert_eq!(api.lab.read(FILE), first);
}

#[test]
fn tests_that_share_a_file_each_replay_their_own_recording() {
    let mut api = recordable();
    let tests = |api: &Api, record| {
        let mut command = api.lab.cases("recorded::");
        api.equip(&mut command).env("CARGO_PKG_API", &api.url).env("DRY_TEST_RECORD", record);
        run(command.arg("--test-threads=1"))
    };
    tests(&api, "0").failed().says("tests/api.toml");
    tests(&api, "yes").failed().says("must be 1 or 0");
    tests(&api, "1").passed();
    assert_eq!(api.heard().len(), 3);
    tests(&api, "").passed();
    assert!(api.heard().is_empty());
    api.stop();
    tests(&api, "").passed();
}
