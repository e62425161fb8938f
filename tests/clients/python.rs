//! Python's clients, under `dry-test run` with stubs files.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use rstest::rstest;
use serde_json::Value;

use crate::support::network::{OTHER_MACHINE, in_private_network, on_other_machine};
use crate::support::under::PYTHON;
use crate::support::{Lab, ROOT, Ran, eventually, run, skip};

fn with_clients(body: impl FnOnce(Lab)) {
    let find = "import importlib.util as u; \
                exit(not all(map(u.find_spec, ['boto3', 'grpc', 'requests', 'websockets'])))";
    if !Command::new(PYTHON).args(["-c", find]).status().is_ok_and(|status| status.success()) {
        return skip("Python's boto3, grpcio, requests and websockets");
    }
    in_private_network(&[], || body(Lab::new()));
}

/// `script` is the name of a file in `python/`, then its argument.
fn python(script: &str) -> Vec<String> {
    let mut words = script.split(' ').map(String::from);
    let file = format!("{ROOT}/tests/clients/python/{}", words.next().unwrap());
    [PYTHON.into(), "-B".into(), file].into_iter().chain(words).collect()
}

fn guarded(lab: &Lab, stubs: &str, script: &str) -> Ran {
    lab.write("stubs.toml", stubs);
    let options = ["run", "--timeout=5m", "--stubs=../stubs.toml", "--json=../report.json", "--"];
    run(lab.dry_test(&options).args(python(script)))
}

/// Each effect of the last run, by its operation or else its method, and how often it happened.
fn effects(lab: &Lab) -> String {
    let report: Value = serde_json::from_str(&lab.read("report.json")).unwrap();
    let named = report["effects"].as_array().unwrap().iter().map(|effect| {
        let name = effect["operation"].as_str().or(effect["method"].as_str());
        vec![name.unwrap_or_else(|| panic!("{effect}")); effect["times"].as_u64().unwrap() as usize]
    });
    named.flatten().collect::<Vec<_>>().join(", ")
}

/// The tables that a report's hints tell the reader to add.
fn hinted_stubs(report: &Ran) -> String {
    let hints = report.text.split("--stubs file\n").skip(1);
    let is_first_way = |line: &&str| line.starts_with("    ") && !line.trim().starts_with("or ");
    let tables = hints.flat_map(|hint| hint.lines().take_while(is_first_way));
    tables.collect::<Vec<_>>().join("\n")
}

#[rstest]
#[case::s3("aws.py put_object", "PutObject")]
#[case::s3_transfers(
    "aws.py tidy_bucket",
    "ListObjectsV2, HeadObject, GetObject, CreateMultipartUpload, UploadPart, \
     CompleteMultipartUpload, CopyObject, DeleteObjects, DeleteBucket"
)]
#[case::ec2("aws.py start_machine", "DescribeInstances, RunInstances")]
#[case::sqs("aws.py send_and_purge", "SendMessage, PurgeQueue")]
#[case::other_aws("aws.py other_styles", "Scan, ListUsers, DeleteAlarms, DELETE, DELETE")]
#[case::graphql("shop.py", "query Users, mutation DeleteUser, POST")]
#[case::grpc(
    "orders.py orders.test:50051",
    "Get, Watch, Import, Import, Import, Chat, Chat, Cancel"
)]
fn the_code_goes_on_and_its_hints_work(#[case] script: &str, #[case] operations: &str) {
    with_clients(|lab| {
        let unexpected = guarded(&lab, "", script);
        unexpected.has_status(1).says("went on");
        assert_eq!(effects(&lab), operations);
        guarded(&lab, &hinted_stubs(&unexpected), script).has_status(0).says("went on");
    });
}

#[test]
fn an_upload_in_aws_chunks_is_matched_by_its_content() {
    with_clients(|lab| {
        let rule = "[[http]]\nexpect = 'PUT /logs/a.txt'\nbody = 'hello'\nreply.status = 200\n\
                    headers.content-encoding = 'aws-chunked'";
        guarded(&lab, rule, "aws.py put_object").has_status(0).says("went on");
    });
}

#[test]
fn a_stub_for_graphql_leaves_the_mutation_uncovered() {
    with_clients(|lab| {
        let stubs = "[[http]]\nstub = 'POST /graphql'\nreply.json.data.users = [{ id = 7 }]\n\
                     [[http]]\nexpect = 'POST /import'\nform = { dry = 'no', list = 'ann,*' }";
        let ran = guarded(&lab, stubs, "shop.py");
        ran.has_status(1)
            .says("went on with [7]")
            .says("1 side effect")
            .says("mutation DeleteUser");
    });
}

#[test]
fn the_books_stubs_file_answers_grpc_and_a_websocket() {
    with_clients(|lab| {
        let stubs = include_str!("../../book/examples/apis/stubs.toml");
        guarded(&lab, stubs, "orders.py orders.test:50051")
            .says(r"get b'\x08\x07\x12\x04paid'")
            .says(r"watch [b'\x12\x06packed', b'\x12\x04sent']")
            .says("NOT_FOUND no such order {'retry': 'never'}");
        guarded(&lab, stubs, "trade.py wss://feed.test/live")
            .has_status(0)
            .says("got {\"price\":12}\ngot filled\nwent on after 1000");
    });
}

#[test]
fn a_protobuf_message_is_shown_only_by_its_size() {
    with_clients(|lab| {
        guarded(&lab, "", "orders.py orders.test:50051").says("10 bytes").never_says("secret");
        assert!(!lab.read("report.json").contains("secret"));
    });
}

#[test]
fn an_unexpected_websocket_is_closed_so_that_the_code_goes_on() {
    with_clients(|lab| {
        guarded(&lab, "", "trade.py wss://feed.test/live").has_status(1).says("went on after 1001");
        assert_eq!(effects(&lab), "GET, SEND");
    });
}

#[rstest]
#[case::grpc("orders.py ADDRESS", "/shop.Orders/Get")]
#[case::websocket("trade.py ws://ADDRESS/live", "SEND ws://")]
fn only_an_unguarded_client_reaches_the_server(#[case] script: &str, #[case] attempt: &str) {
    with_clients(|lab| {
        let server = on_other_machine(|| TcpListener::bind((OTHER_MACHINE, 0)).unwrap());
        server.set_nonblocking(true).unwrap();
        let script = script.replace("ADDRESS", &server.local_addr().unwrap().to_string());
        guarded(&lab, "", &script).has_status(1).says(attempt);
        assert!(server.accept().is_err());

        let words = python(&script);
        let mut unguarded =
            lab.command(&words[0]).args(&words[1..]).stderr(Stdio::null()).spawn().unwrap();
        eventually("the client dials", || server.accept().is_ok());
        unguarded.kill().unwrap();
        unguarded.wait().unwrap();
    });
}
