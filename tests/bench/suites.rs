//! Whole test binaries, from start to exit.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::project::{PACKAGE, Suite, write};
use crate::table::{Row, Table, time};

pub const OURS: Suite = Suite {
    package: &PACKAGE,
    signature: "fn NAME()",
    name: "ours",
    count: 2000,
    attribute: "dry_test::dry_test",
    body: "",
    items: "",
    needs_peers: false,
};
pub const SEALED: Suite =
    Suite { name: "sealed", attribute: "sealed_test", needs_peers: true, ..OURS };
pub const PLAIN: Suite = Suite { name: "plain", attribute: "test", count: 1, ..OURS };

const COMMON: &str = "mod common;";

/// One test that expects one POST, on each side.
pub const POST: [Suite; 2] = [
    Suite { name: "ours_post", count: 1, body: "run(0)", items: OUR_HTTP, ..OURS },
    Suite { name: "wiremock", count: 1, body: "run(0)", items: WIREMOCK, ..SEALED },
];
pub const WITH_WIREMOCK: &str = "sealed_test with wiremock";

const WIREMOCK: &str = r#"
    use wiremock::{Mock, MockServer, ResponseTemplate, matchers::{method, path}};
    mod common;
    fn run(stubs: usize) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let server = MockServer::start().await;
            for number in 0..stubs {
                Mock::given(method("GET")).and(path(format!("/{number}"))).respond_with(ResponseTemplate::new(200)).mount(&server).await;
            }
            Mock::given(method("POST")).and(path("/charge")).respond_with(ResponseTemplate::new(201)).expect(1).mount(&server).await;
            common::post(&server.uri());
            server.verify().await;
        })
    }"#;

const HTTPMOCK: &str = r#"
    mod common;
    fn run() {
        let server = httpmock::MockServer::start();
        let mock = server.mock(|when, then| { when.method("POST").path("/charge"); then.status(201); });
        common::post_securely(&server.base_url(), httpmock::server::DEFAULT_CA_CERTIFICATE.as_bytes());
        mock.assert();
    }"#;

const OUR_HTTP: &str = r#"
    mod common;
    fn expect(stubs: usize) -> String {
        let http = dry_test::Dry::current().http();
        for number in 0..stubs {
            http.stub(&format!("GET /{number}")).reply(200);
        }
        http.expect("POST /charge").reply(201);
        http.url()
    }
    fn run(stubs: usize) {
        common::post(&expect(stubs));
    }
    fn run_securely() {
        common::post_securely(&expect(0).replace("http:", "https:"), &std::fs::read(std::env::var("SSL_CERT_FILE").unwrap()).unwrap());
    }"#;

pub fn measure(table: &Table) {
    let empty = |count| [OURS, SEALED].map(|suite| Suite { count, ..suite });
    compare(table, "2,000 empty tests", "sealed_test", 0.4, empty(2000));
    let [ours, sealed] = empty(200).map(|suite| move || suite.time_under_nextest(&[]));
    let peer = "sealed_test under nextest";
    table.compare(
        Row { work: "200 empty tests under nextest", peer, goal: Some(1.0) },
        ours,
        sealed,
    );
    fixture(table);

    let posts = POST.map(|suite| Suite { count: 200, ..suite });
    compare(table, "200 tests that each expect one POST", WITH_WIREMOCK, 0.5, posts);
    let secure = [
        Suite { name: "ours_https", body: "run_securely()", ..posts[0] },
        Suite { name: "httpmock", body: "run()", items: HTTPMOCK, ..posts[1] },
    ];
    let work = "200 tests that each expect one HTTPS request";
    compare(table, work, "sealed_test with httpmock", 0.5, secure);
    replay(table);
    let stubs = POST.map(|suite| Suite { count: 20, body: "run(1000)", ..suite });
    compare(table, "20 tests with 1,000 stubs each", WITH_WIREMOCK, 1.0, stubs);
    mail(table);
    idle_memory(table);
}

fn compare(table: &Table, work: &str, peer: &str, goal: f64, suites: [Suite; 2]) {
    let [ours, theirs] = suites.map(|suite| move || time(&mut suite.command()));
    table.compare(Row { work, peer, goal: Some(goal) }, ours, theirs);
}

fn fixture(table: &Table) {
    const WORK: &str = "200 tests with a 100-file fixture";
    if !table.wants(WORK) {
        return;
    }
    for number in 0..100 {
        write(&PACKAGE.join(format!("site/{}/{number}.html", number % 10)), &"text\n".repeat(200));
    }
    let suites = [
        ("ours_fixture", r#"dry_test::dry_test(fixture = "site")"#, OURS),
        ("sealed_fixture", r#"sealed_test(files = ["site"])"#, SEALED),
    ];
    let suites = suites.map(|(name, attribute, it)| Suite { name, attribute, count: 200, ..it });
    compare(table, WORK, "sealed_test with `files`", 1.0, suites);
}

/// Each test has a recording of its own. Ours share one file, and httpmock's have one each.
fn replay(table: &Table) {
    const WORK: &str = "200 tests that each replay 20 recorded replies";
    const PLAYBACK: &str = r#"
        let server = httpmock::MockServer::start();
        server.playback(format!("recordings/{}.yaml", std::thread::current().name().unwrap()));
        common::get_pages(&format!("http://{}", server.address()), 20);"#;
    if !table.wants(WORK) {
        return;
    }
    let ours = Suite {
        name: "ours_replay",
        count: 200,
        attribute: r#"dry_test::dry_test(stubs = "recordings/all.toml")"#,
        body: "common::get_pages(&dry_test::Dry::current().http().url(), 20);",
        items: COMMON,
        ..OURS
    };
    let theirs =
        Suite { name: "playback", attribute: "test", body: PLAYBACK, needs_peers: true, ..ours };
    let mut all = String::new();
    for test in 0..ours.count {
        let (rules, mocks): (String, String) = (0..20).map(|page| recorded(test, page)).unzip();
        let begin = format!("# Recorded by dry-test for {}::t{test}", ours.target());
        all += &format!("{begin}\n{rules}\n# End of the recording.\n\n");
        write(&PACKAGE.join(format!("recordings/t{test}.yaml")), &mocks);
    }
    write(&PACKAGE.join("recordings/all.toml"), &all);
    compare(table, WORK, "httpmock's playback", 0.5, [ours, theirs]);
}

/// A page of five customers, in the form of each side's recordings.
fn recorded(test: usize, page: usize) -> (String, String) {
    let customer =
        |number| format!(r#"{{"id":"{test}-{page}-{number}","email":"c{number}@customer.test"}}"#);
    let body = format!("[{}]", (0..5).map(customer).collect::<Vec<_>>().join(","));
    // A recording has a line for each field.
    let lines = body.replace(',', ",\\\n    ");
    let rule = format!(
        r#"
[[http]]
stub = "GET http://api.test/customers?page={page}"
exact_query = true
[http.reply]
status = 200
headers.content-type = "application/json"
text = """
{lines}"""
"#
    );
    let mock = format!(
        "---
when:
  method: GET
  path: /customers
  query_param:
  - name: page
    value: '{page}'
then:
  status: 200
  header:
  - name: content-type
    value: application/json
  body: '{body}'
"
    );
    (rule, mock)
}

fn mail(table: &Table) {
    const WORK: &str = "One test that sends one mail";
    const SERVER: &str = "
import asyncio, email, sys
from aiosmtpd.smtp import SMTP
class Keep(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content))
        return '250 OK'
async def main():
    server = await asyncio.get_running_loop().create_server(lambda: SMTP(Keep(), hostname='sink.test'), '127.0.0.1', 0)
    print('127.0.0.1:%d' % server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
asyncio.run(main())";
    if !table.wants(WORK) {
        return;
    }
    let mut server = Command::new("/usr/bin/python3")
        .args(["-c", SERVER])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let address = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next()
        .expect("python3-aiosmtpd is needed")
        .unwrap();
    let our_body = "let mail = dry_test::Dry::current().mail(); mail.expect(); common::send_mail(mail.addr());";
    let their_body = r#"common::send_mail(std::env::var("SMTP").unwrap().parse().unwrap());"#;
    let suite = |name, body, suite| Suite { name, body, count: 1, items: COMMON, ..suite };
    let (ours, theirs) =
        (suite("ours_mail", our_body, OURS), suite("sealed_mail", their_body, SEALED));
    let peer = "sealed_test with an aiosmtpd that is running already";
    let row = Row { work: WORK, peer, goal: Some(1.0) };
    table.compare(
        row,
        || time(&mut ours.command()),
        || time(theirs.command().env("SMTP", &address)),
    );
    server.wait().unwrap();
}

/// The proportional set size of all the processes of one sleeping test.
fn idle_memory(table: &Table) {
    const WORK: &str = "Memory of an idle test binary";
    if !table.wants(WORK) {
        return;
    }
    let body = "std::thread::sleep(std::time::Duration::from_secs(2));";
    let [ours, plain] = [("ours_idle", OURS), ("plain_idle", PLAIN)].map(|(name, suite)| {
        let suite = Suite { name, body, count: 1, ..suite };
        let mut harness = suite.command().stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_secs(1));
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|process| process.path());
        let own = processes.filter(|process| {
            fs::read_link(process.join("exe")).is_ok_and(|program| program == suite.binary())
        });
        let kilobytes = own.filter_map(|process| {
            let sizes = fs::read_to_string(process.join("smaps_rollup")).ok()?;
            sizes.lines().find_map(|line| {
                line.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse::<f64>().ok()
            })
        });
        let megabytes = kilobytes.sum::<f64>() / 1024.0;
        assert!(harness.wait().unwrap().success());
        megabytes
    });
    println!(
        "| {WORK} | a plain test | {ours:.1} MB | {plain:.1} MB | +{:.1} MB | +20 MB |",
        ours - plain
    );
}
