//! Runs real HTTP and mail clients against the sinks, and reads the reports of those that must fail.
#![cfg(target_os = "linux")]

mod support;

use std::process::Command;
use std::{env, fs};

use rstest::rstest;
use support::decoy::Decoy;
use support::network::{OTHER_MACHINE, in_private_network, on_other_machine};
use support::{CASES, Lab, ROOT, Ran, has_programs, run, skip};

fn with_clients(body: impl FnOnce(Lab)) {
    if has_programs(&["curl", "python3", "node"]) {
        in_private_network(&[CASES], || body(Lab::new()));
    }
}

#[rstest]
fn intended_traffic_passes(
    #[values("book", "building", "commands", "http", "mail", "resolvers")] module: &str,
) {
    with_clients(|lab| {
        let mut command = lab.cases(&format!("{module}::"));
        command.args(["--skip", "::fails::"]);
        if module == "http"
            && run(lab.command("python3").args(["-c", "import requests"])).status != Some(0)
        {
            skip("Python's requests");
            command.args(["--skip", "from_requests"]);
        }
        run(&mut command).passed();
    });
}

#[test]
fn go_resolves_names_and_trusts_the_sink() {
    if !has_programs(&["go"]) {
        return;
    }
    with_clients(|lab| {
        let mut build = Command::new("go");
        build
            .args(["build", "-o"])
            .arg(lab.path("package/go-client"))
            .arg(format!("{ROOT}/tests/subjects/cases/sinks/client.go"));
        run(build.env("CGO_ENABLED", "0")).has_status(0);
        let path = format!("{}:{}", lab.path("package").display(), env::var("PATH").unwrap());
        run(lab.case("resolvers::go").arg("--ignored").env("PATH", path)).passed();
    });
}

fn failure(lab: &Lab, test: &str) -> Ran {
    let ran = run(&mut lab.case(&test.replacen("::", "::fails::", 1)));
    ran.failed();
    ran
}

#[rstest]
#[case("http::a_swallowed_call", &["DELETE https://api.acme.test/customers/7"])]
#[case("http::a_request_just_before_the_end", &["POST http://api.acme.test/late"])]
#[case("http::curl_with_other_roots", &["api.acme.test", "certificate"])]
#[case("http::node_with_other_roots", &["api.acme.test", "dry.http().url()"])]
#[case("http::another_method", &["GET http://api.acme.test/a", "POST /a", "method", "expected once"])]
#[case("http::other_json", &["\"seats\": 2\n", "\"seats\": 200"])]
#[case("http::a_call_too_many", &["1 side effect", "count"])]
#[case("http::a_closure_that_panics", &["a closure", "boom"])]
#[case("http::waiting_in_vain", &["only 0 of 1 requests came within 20ms"])]
#[case("mail::mail_from_a_background_thread", &["ann@customer.test", "Your plan changed", "with <redacted>"])]
#[case("mail::mail_to_someone_else", &["bo@customer.test", "unmet: a mail to ann@customer.test"])]
#[case("mail::unexpected_sendmail", &["ann@customer.test"])]
#[case("commands::a_forbidden_run", &["resolve-key --token", "<redacted>"])]
fn the_report_names_what_went_wrong(#[case] test: &str, #[case] expected: &[&str]) {
    with_clients(|lab| {
        let ran = failure(&lab, test);
        for text in expected {
            ran.says(text).never_says("hush-");
        }
    });
}

#[test]
fn a_real_listener_sees_nothing() {
    with_clients(|lab| {
        let listener = on_other_machine(|| Decoy::at(&format!("{OTHER_MACHINE}:8080")));
        failure(&lab, "http::a_client_that_ignores_proxies")
            .says("POST http://192.0.2.2:8080/charge");
        assert_eq!(listener.heard(), None);
    });
}

#[test]
fn the_secrets_of_a_request_are_in_no_output_or_file() {
    with_clients(|lab| {
        failure(&lab, "http::secrets_in_a_request").says("?api_key=<redacted>").never_says("hush-");
        let folders = [lab.path(""), format!("{ROOT}/target/dry-test").into()];
        for entry in folders
            .iter()
            .flat_map(walkdir::WalkDir::new)
            .flatten()
            .filter(|e| e.file_type().is_file())
        {
            let content = fs::read(entry.path()).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&content).contains("hush-"), "{entry:?}");
        }
    });
}

#[test]
fn a_malformed_pattern_fails_at_its_line() {
    with_clients(|lab| {
        let ran = failure(&lab, "http::a_malformed_pattern");
        let place = ran.text.lines().find_map(|line| line.strip_prefix("expected at ")).unwrap();
        ran.says(&format!("panicked at {place}:")).says("bad pattern \"api.acme.test/a\"");
    });
}

#[test]
fn a_decoy_is_traced_to_a_request_a_mail_a_command_and_a_file() {
    with_clients(|lab| {
        let ran = failure(&lab, "commands::a_decoy_that_goes_everywhere");
        assert_eq!(
            ran.says("4 side effects").text.matches("carried the decoy BILLING_KEY").count(),
            4,
            "{}",
            ran.text
        );
    });
}

#[test]
fn the_stubs_file_of_the_book_serves_a_shell_script() {
    with_clients(|lab| {
        let stubs = format!("{ROOT}/book/examples/sinks/stubs.toml");
        let deploy = r#"
            release=$(curl -sSf https://api.acme.test/releases/latest)
            curl -sSf --retry 1 -d "$release" https://api.acme.test/deployments
            kubectl rollout status web
            printf 'Subject: Deployed web\n\n' | sendmail ops@acme.test"#;
        let dry_run =
            |script| run(&mut lab.dry_test(&["run", "--stubs", &stubs, "--", "sh", "-ec", script]));
        dry_run(deploy).has_status(0).says("starteddone");
        dry_run("kubectl delete web").has_status(1).says("kubectl delete web").says("stubs.toml:5");
    });
}
