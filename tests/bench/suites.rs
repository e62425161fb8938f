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
};
pub const SEALED: Suite = Suite { name: "sealed", attribute: "sealed_test", ..OURS };
pub const PLAIN: Suite = Suite { name: "plain", attribute: "test", count: 1, ..OURS };

const COMMON: &str = "mod common;";

const WIREMOCK: &str = r#"
    use wiremock::{Mock, MockServer, ResponseTemplate, matchers::{method, path}};
    mod common;
    fn run(stubs: usize, post: fn(&str)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let server = MockServer::start().await;
            for number in 0..stubs {
                Mock::given(method("GET")).and(path(format!("/{number}"))).respond_with(ResponseTemplate::new(200)).mount(&server).await;
            }
            Mock::given(method("POST")).and(path("/charge")).respond_with(ResponseTemplate::new(201)).expect(1).mount(&server).await;
            post(&server.uri());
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
    fn run(stubs: usize, post: fn(&str)) {
        post(&expect(stubs));
    }
    fn run_securely() {
        common::post_securely(&expect(0).replace("http:", "https:"), &std::fs::read(std::env::var("SSL_CERT_FILE").unwrap()).unwrap());
    }"#;

pub fn measure(table: &Table) {
    let compare = |work: &str, peer: &str, goal, [ours, theirs]: [Suite; 2], flags: &[&str]| {
        table.compare(
            Row { work, peer, goal },
            || time(ours.command().args(flags)),
            || time(theirs.command().args(flags)),
        );
    };
    let empty = |count| [OURS, SEALED].map(|suite| Suite { count, ..suite });
    compare("2,000 empty tests", "sealed_test", Some(0.5), empty(2000), &[]);
    compare(
        "2,000 empty tests, one thread",
        "sealed_test",
        Some(0.5),
        empty(2000),
        &["--test-threads=1"],
    );
    compare(
        "2,000 empty tests, 64 threads",
        "sealed_test",
        None,
        empty(2000),
        &["--test-threads=64"],
    );
    compare("200 empty tests", "sealed_test", Some(0.6), empty(200), &[]);
    let each = |count| move || time(&mut Suite { count, ..OURS }.command()) / count as u32;
    table.compare(
        Row { work: "Each of 20,000 empty tests", peer: "each of 2,000", goal: Some(1.0) },
        each(20_000),
        each(2000),
    );

    let ballast = "static BALLAST: [u8; 300 << 20] = [1; 300 << 20];";
    let large = |name, suite| Suite {
        name,
        count: 200,
        items: ballast,
        body: "std::hint::black_box(&BALLAST);",
        ..suite
    };
    compare(
        "200 tests in a 300 MB binary",
        "sealed_test",
        None,
        [large("ours_large", OURS), large("sealed_large", SEALED)],
        &[],
    );

    let ours = |name, count, body| Suite { name, count, body, items: OUR_HTTP, ..OURS };
    let wiremock = |name, count, body| Suite { name, count, body, items: WIREMOCK, ..SEALED };
    let with_wiremock = "sealed_test with wiremock";
    compare(
        "200 tests that each expect one POST",
        with_wiremock,
        Some(0.5),
        [
            ours("ours_post", 200, "run(0, common::post)"),
            wiremock("wiremock", 200, "run(0, common::post)"),
        ],
        &[],
    );
    let by_ureq = "run(0, common::post_by_ureq)";
    compare(
        "200 tests that each expect one POST from ureq",
        with_wiremock,
        None,
        [ours("ours_ureq", 200, by_ureq), wiremock("wiremock_ureq", 200, by_ureq)],
        &[],
    );
    compare(
        "20 tests with 1,000 stubs each",
        with_wiremock,
        None,
        [
            ours("ours_stubs", 20, "run(1000, common::post)"),
            wiremock("wiremock_stubs", 20, "run(1000, common::post)"),
        ],
        &[],
    );
    let httpmock = Suite { name: "httpmock", count: 200, body: "run()", items: HTTPMOCK, ..SEALED };
    compare(
        "200 tests that each expect one HTTPS request",
        "sealed_test with httpmock",
        Some(0.5),
        [ours("ours_https", 200, "run_securely()"), httpmock],
        &[],
    );

    for (work, files, count, goal) in [
        ("200 tests with a 100-file fixture", 100_u32, 200, Some(1.0)),
        ("One test with a 50,000-file fixture", 50_000, 1, None),
    ] {
        if table.wants(work) {
            (0..files).for_each(|number| {
                write(
                    &PACKAGE.join(format!("site{files}/{}/{number}.html", number % files.isqrt())),
                    &"text\n".repeat(200),
                )
            });
            let attributes = [
                format!("dry_test::dry_test(fixture = \"site{files}\")"),
                format!("sealed_test(files = [\"site{files}\"])"),
            ];
            let suite = |name, attribute| Suite { name, count, attribute, ..OURS };
            compare(
                work,
                "sealed_test with `files`",
                goal,
                [suite("ours_fixture", &attributes[0]), suite("sealed_fixture", &attributes[1])],
                &[],
            );
        }
    }

    let [ours, sealed] = empty(200).map(|suite| move || suite.time_under_nextest(&[]));
    table.compare(
        Row {
            work: "200 empty tests under nextest",
            peer: "sealed_test under nextest",
            goal: Some(1.0),
        },
        ours,
        sealed,
    );

    mail(table, "One test that sends one mail", 1);
    mail(table, "One test that sends 1,412 mails", 1412);
    idle_memory(table);
}

fn mail(table: &Table, work: &str, count: usize) {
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
    if !table.wants(work) {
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
    let our_body = format!(
        "let mail = dry_test::Dry::current().mail(); mail.expect().times({count}); common::send_mails(mail.addr(), {count});"
    );
    let their_body =
        format!("common::send_mails(std::env::var(\"SMTP\").unwrap().parse().unwrap(), {count});");
    let names = [format!("ours_mail{count}"), format!("sealed_mail{count}")];
    let suite = |name, body, suite| Suite { name, body, count: 1, items: COMMON, ..suite };
    let (ours, theirs) = (suite(&names[0], &our_body, OURS), suite(&names[1], &their_body, SEALED));
    let row =
        Row { work, peer: "sealed_test with an aiosmtpd that is running already", goal: None };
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
