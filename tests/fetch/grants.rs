//! What a `fetch` pattern covers reaches the real host, and nothing else does.

use rstest::rstest;

use crate::api::{Api, KEYS};
use crate::support::network::{OTHER_MACHINE, in_private_network};
use crate::support::{Lab, run};

const NOTHING: [&str; 0] = [];

#[test]
fn a_read_reaches_production_and_a_write_does_not() {
    let api = Api::start();
    api.grant(&format!("fetch = ['GET API/v1/*']\n{KEYS}"));
    let (read, write) = ("get $API/v1/customers", "get -d plan=new $API/v1/customers/1");
    api.run(read).has_status(0).says("ann@customer.test").says("1 request");
    assert_eq!(api.heard(), ["GET /v1/customers Bearer KEY"]);

    api.run(&format!("{write}; {read}")).has_status(1).says("/v1/customers/1").says("ann@");
    assert_eq!(api.heard(), ["GET /v1/customers Bearer KEY"]);

    run(&mut api.command(&[], write)).has_status(0);
    assert_eq!(api.heard(), ["POST /v1/customers/1 Bearer plan=new"]);
}

#[test]
fn a_host_is_reached_by_its_real_name_however_the_client_finds_it() {
    in_private_network(&[], || {
        let api = Api::on_other_machine();
        api.grant(&format!("fetch = 'GET https://*.billing.test/v1/*'\n{KEYS}"));
        let script = format!(
            "get $API/v1/customers; get --resolve api.billing.test:443:{OTHER_MACHINE} $API/v1/customers
            get --noproxy '' --proxy $PROXY $API/v1/customers"
        );
        run(&mut api.command(&["run", "--env=PROXY={http}"], &script)).has_status(0);
        assert_eq!(api.heard(), ["GET /v1/customers Bearer KEY"; 3]);

        api.run("get https://other.billing.test/v1/a").has_status(1).says("not valid for name");
        api.run("get -H 'Host: api.billing.test' https://other.test/v1/a").has_status(1);
        assert_eq!(api.heard(), NOTHING);
    });
}

#[rstest]
#[case::dots("--path-as-is $API/v1/../admin", "read as another")]
#[case::encoded_dots("$API/v1/%2e%2e%2fadmin", "read as another")]
#[case::encoded_slash("$API/v1%2Fadmin", "read as another")]
#[case::override_header("-H 'X-HTTP-Method-Override: DELETE' $API/v1/a", "another method")]
#[case::override_field("$API/v1/a?_method=delete", "another method")]
#[case::override_form("-F _method=PUT $API/search", "another method")]
#[case::repeated_field("\"$API/rpc?do=list&do=purge\"", "given twice")]
#[case::upgrade("--http1.1 -H 'Upgrade: websocket' -H 'Connection: upgrade' $API/v1/a", "upgrade")]
#[case::other_host("-H 'Host: other.test' $API/v1/a", "other.test")]
#[case::mutation(r#"--json '{"query": "mutation { purge }"}' $API/graphql"#, "a write")]
#[case::mutation_in_url(r#"--json '{"query": "{ a }"}' $API/graphql?query=mutation"#, "another")]
#[case::unnamed_call(r#"--json '{"jsonrpc": "2.0", "method": "purge"}' $API/search"#, "purge")]
#[case::batch(
    r#"--json '[{"jsonrpc": "2.0", "method": "list"}, {"jsonrpc": "2.0", "method": "purge"}]' $API/calls"#,
    "purge"
)]
fn a_request_that_only_seems_covered_stays_with_the_sink(#[case] words: &str, #[case] why: &str) {
    let api = Api::start();
    api.grant(
        "fetch = ['GET API/v1/*', 'GET API/rpc?do=list', 'POST API/search', 'POST API/graphql',
            { request = 'POST API/call*', operation = 'list' }]",
    );
    api.run(&format!("get {words}")).has_status(1).says(why);
    assert_eq!(api.heard(), NOTHING);
    run(&mut api.command(&[], &format!("get {words}")));
    assert_eq!(api.heard().len(), 1);
}

#[test]
fn a_host_header_cannot_borrow_the_grant_of_another_server() {
    let (api, other) = (Api::start(), Api::start());
    api.grant(&format!("fetch = ['GET API/v1/*', 'GET {}/open']", other.url));
    let script = format!("get -H \"Host: ${{API#https://}}\" {}/v1/a", other.url);
    api.run(&script).has_status(1).says("not the server that was dialled");
    assert_eq!([api.heard(), other.heard()].concat(), NOTHING);
}

#[test]
fn a_post_that_reads_is_let_through() {
    let api = Api::start();
    api.grant("fetch = ['POST API/graphql', { request = 'POST API/call*', operation = 'list' }]");
    let script = r#"get --json '{"query": "{ a }"}' $API/graphql
        get --json '{"jsonrpc": "2.0", "method": "list"}' $API/calls"#;
    api.run(script).has_status(0).says("2 requests");
    assert_eq!(api.heard().len(), 2);
}

#[test]
fn a_granted_write_is_named_and_the_switch_check_never_sends_it() {
    let api = Api::start();
    api.grant("fetch = ['DELETE API/v1/cache', 'GET API/v1/a']");
    let delete = "get -X DELETE $API/v1/cache";
    api.run(delete).has_status(0).says("/v1/cache").never_says("no side effects");
    assert_eq!(api.heard(), ["DELETE /v1/cache Bearer"]);

    let script = format!(
        "case ${{MODE-}} in dry) get $API/v1/a;; live) get $API/v1/a; {delete};; *) exit 2;; esac"
    );
    run(&mut api.command(&["switch", "MODE", "--dry=dry", "--live=live"], &script)).has_status(0);
    let mut heard = api.heard();
    heard.dedup();
    assert_eq!(heard, ["GET /v1/a Bearer"]);
}

#[test]
fn a_redirect_is_judged_like_any_request() {
    let api = Api::start();
    api.grant("fetch = 'GET API/v1/*'");
    api.run("get -L $API/v1/moved?/v1/a").has_status(0).says("2 requests");
    assert_eq!(api.heard().len(), 2);
    api.run("get -L $API/v1/moved?/admin").has_status(1).says("/admin");
    assert_eq!(api.heard(), ["GET /v1/moved?/admin Bearer"]);
}

#[test]
fn a_rule_comes_before_a_grant() {
    let api = Api::start();
    api.grant("fetch = 'GET API/v1/*'");
    let stubs = "[[http]]\nstub = 'GET /v1/a'\nreply.text = 'stubbed'\n\
                 [[http]]\nexpect = 'GET /v1/b'\ntimes = 0";
    api.lab.write("package/stubs.toml", stubs);
    let mut command = api.command(&["run", "--stubs=stubs.toml"], "get $API/v1/a $API/v1/b");
    run(&mut command).has_status(1).says("stubbed").says("/v1/b");
    assert_eq!(api.heard(), NOTHING);
}

#[test]
fn a_host_that_is_untrusted_or_down_fails_with_the_cause() {
    let (mut api, other) = (Api::start(), Api::start());
    api.grant(&format!("fetch = ['GET API/v1/*', 'GET {}/*']\n{KEYS}", other.url));
    api.run(&format!("get {}/v1/a", other.url)).has_status(1).says("invalid peer certificate");
    assert_eq!(other.heard(), NOTHING);
    api.stop();
    api.run("get $API/v1/a").has_status(1).says("`fetch` failed").says("refused");
}

#[test]
fn a_reply_that_is_awaited_keeps_neither_a_late_write_hidden_nor_the_run_waiting() {
    let api = Api::start();
    api.grant("fetch = 'GET API/v1/*'");
    run(api
        .equip(&mut api.lab.case("a_thread_writes_after_its_reply"))
        .envs([("CARGO_PKG_API", &api.url)]))
    .failed()
    .says("/v1/late");
    let started = std::time::Instant::now();
    run(&mut api.command(&["run", "--timeout=2s"], "get $API/v1/slow?100000")).says("2s");
    assert!(started.elapsed().as_secs() < 50);
}

#[rstest]
#[case("fetch = 'GET /v1/*'", "names its method, scheme, host and port")]
#[case("fetch = '* https://api.test/a'", "names its method")]
#[case("fetch = 'GET https://*.test/a'", "names its method")]
#[case("fetch = 'GET https://api.test*/a'", "names its method")]
#[case("fetch = 'POST https://api.test/v1/*'", "POST may write")]
#[case("fetch = { request = 'GET https://api.test/', operatoin = 'a' }", "expected a pattern")]
#[case("env = 'A'\nkeys.A = 'env:B'", "`keys` needs a `fetch`")]
#[case("fetch = 'GET https://api.test/'\nkeys.A = 'hunter2'", "env:VARIABLE")]
#[case("fetch = 'GET https://api.test/'\nkeys.A = 'env:B'\nenv = 'B'", "B holds a real key")]
#[case("fetch = 'GET https://api.test/'\nkeys.A = 'env:MISSING'", "MISSING is not set")]
fn a_bad_grant_fails_before_the_program_starts(#[case] keys: &str, #[case] why: &str) {
    let lab = Lab::new();
    lab.grant(keys);
    let ran = run(&mut lab.dry_test(&["run", "--", "echo", "started"]));
    ran.has_status(2).says(why).never_says("started").never_says("hunter2");
}

#[test]
fn blocks_lists_the_patterns_and_the_names_of_the_keys() {
    let api = Api::start();
    api.grant(&format!("fetch = 'GET API/v1/*'\n{KEYS}"));
    run(api.equip(&mut api.lab.dry_test(&["blocks"])))
        .says(&format!("fetch    GET {}/v1/*", api.url))
        .says("keys     BILLING_KEY from $FOR_READING");
}
