use std::thread;

use flate2::write::GzEncoder;
use rstest::rstest;

use super::*;
use crate::config::stubs::{Check, Condition, Part};
use crate::wire::sinks::{Answer, LARGEST_BODY};

pub(super) fn request(start: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head =
        format!("{start} HTTP/1.1\r\nhost: api.test\r\n{headers}content-length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

pub(super) fn get(path: &str) -> Vec<u8> {
    request(&format!("GET {path}"), "", b"")
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(super) fn http2_frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// The preface and `POST http://api.test/h2`, with its body still open.
pub(super) fn http2_start() -> Vec<u8> {
    let headers = b"\x83\x86\x04\x03/h2\x01\x08api.test";
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
    [preface, http2_frame(4, 0, 0, b""), http2_frame(1, 4, 1, headers)].concat()
}

fn statuses(replies: &str) -> Vec<&str> {
    replies.split("HTTP/1.1 ").skip(1).map(|reply| &reply[..3]).collect()
}

#[test]
fn an_unexpected_request_gets_an_empty_object() {
    let sinks = sinks_with("");
    let reply = sinks.exchange(8080, get("/a?b=1"));
    assert!(reply.contains("application/json") && reply.ends_with("\r\n{}"), "{reply}");
    assert_eq!(sinks.outcome(), ["GET http://api.test:8080/a?b=1"]);
}

#[test]
fn replies_come_in_turn_and_a_call_too_many_is_not_permitted() {
    let sinks =
        sinks_with("[[http]]\nexpect = 'GET /a'\nreplies = [{status = 503}, {status = 201}]");
    assert_eq!(statuses(&sinks.exchange(80, get("/a").repeat(3))), ["503", "201", "200"]);
    let too_many = "GET http://api.test/a [count: 2 times / more]";
    assert_eq!(sinks.outcome(), ["ok GET http://api.test/a x2", too_many]);
}

#[test]
fn the_narrowest_rule_answers_and_may_forbid() {
    let sinks = sinks_with(
        "[[http]]\nstub = 'GET /*'\nreply.status = 404\n[[http]]\nstub = 'GET /a'\nreply.status = 201\n\
         [[http]]\nexpect = 'GET /admin/*'\ntimes = 0",
    );
    let replies = sinks.exchange(80, [get("/a"), get("/b"), get("/admin/x")].concat());
    assert_eq!(statuses(&replies), ["201", "404", "200"]);
    assert_eq!(sinks.outcome()[2], "GET http://api.test/admin/x [count: never / more]");
}

#[rstest]
#[case("expect = 'PUT /a'", "[method: PUT / POST]")]
#[case("expect = 'POST https://api.test:80/a'", "[scheme: https / http]")]
#[case("expect = 'POST http://*.prod/a'", "[host: *.prod / api.test]")]
#[case("expect = 'POST /a?n=2'", "[query n: 2 / 1]")]
#[case("expect = 'POST /a'\nheaders.Accept = 'text/*'", "[header accept: text/* / ]")]
#[case("expect = 'POST /a'\nheaders.cookie = 'b=1'", "[header cookie: <redacted> / <redacted>]")]
#[case("expect = 'POST /a'\nbody_contains = 'gold'", r#"[body: *gold* / {"n":1,"m":2}]"#)]
#[case("expect = 'POST /a'\njson_includes.n = 2", "[body: {\n  \"n\": 2\n} / {\n  \"n\": 1\n}]")]
fn a_miss_shows_what_differs(#[case] rule: &str, #[case] difference: &str) {
    let sinks = sinks_with(&format!("[[http]]\nstub = 'GET http://far.test/b'\n[[http]]\n{rule}"));
    sinks.exchange(80, request("POST /a?n=1", "cookie: a=1\r\n", br#"{"n":1,"m":2}"#));
    let outcome = sinks.outcome();
    assert_eq!(outcome[0], format!("POST http://api.test/a?n=1 {difference}"));
    assert!(outcome[1].starts_with("unmet") && outcome[1].ends_with("once 0"), "{outcome:?}");
}

#[test]
fn chunked_gzip_after_100_continue_is_decoded_and_traced() {
    let sinks = sinks_with("[[http]]\nexpect = 'POST /a'\nform.k = 'dry-*'");
    let (mut client, body) = (sinks.dial(80), gzip(format!("k={}", sinks.decoy()).as_bytes()));
    let headers = "expect: 100-continue\r\ntransfer-encoding: chunked\r\ncontent-encoding: gzip";
    write!(client, "POST /a HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    assert_eq!(statuses(&read_until(&mut client, "\r\n\r\n")), ["100"]);
    let size = format!("{:x}\r\n", body.len());
    client.write_all(&[size.as_bytes(), &body, b"\r\n0\r\n\r\n"].concat()).unwrap();
    read_until(&mut client, "{}");
    assert_eq!(sinks.outcome(), [r#"ok POST http://api.test/a ["KEY"]"#]);
}

#[test]
fn requests_written_just_before_exit_are_recorded() {
    let http2 = [http2_start(), http2_frame(0, 1, 1, b"body")].concat();
    for _ in 0..50 {
        let sinks = sinks_with("[[http]]\nstub = 'GET /slow'\nreply.delay_ms = 600_000");
        sinks.dial(80).write_all(&[get("/slow"), get("/a"), get("/b")].concat()).unwrap();
        sinks.dial(80).write_all(&http2).unwrap();
        connect(sinks.http_addr().unwrap()).write_all(&get("http://api.test/own")).unwrap();
        let mut outcome = sinks.outcome();
        outcome.iter_mut().for_each(|line| line.truncate(line.find(" [").unwrap_or(line.len())));
        outcome.sort();
        let expected = ["GET /a", "GET /b", "GET /own", "POST /h2", "ok GET /slow"];
        assert_eq!(outcome, expected.map(|line| line.replace('/', "http://api.test/")));
    }
}

#[test]
fn settling_records_what_has_been_sent() {
    let sinks = sinks_with("");
    for _ in 0..200 {
        let mut client = sinks.dial(80);
        client.write_all(&get("/a")).unwrap();
        sinks.settle();
        assert_eq!(sinks.recorded(), ["GET http://api.test/a"]);
    }
}

#[rstest]
#[case::head(b"POST /a HTTP/1.1\r\nhost:".to_vec(), "malformed or truncated HTTP")]
#[case::body(b"POST /a HTTP/1.1\r\ncontent-length: 9\r\n\r\nabc".to_vec(), "POST http://api.test/a: its body")]
#[case::garbage(b"HELLO THERE\r\n\r\n".to_vec(), "malformed or truncated HTTP")]
#[case::gzip(
    request("POST /a", "connection: close\r\ncontent-encoding: gzip\r\n", b"no"),
    "Content-Encoding"
)]
#[case::http2(http2_start(), "POST http://api.test/h2: its body")]
#[case::cancelled([http2_start(), http2_frame(3, 0, 1, &[0, 0, 0, 8])].concat(), "api.test")]
fn a_broken_request_is_recorded(
    #[case] bytes: Vec<u8>,
    #[case] problem: &str,
    #[values(true, false)] stalls: bool,
) {
    let sinks = sinks_with("[[http]]\nexpect = '* /*'\ntimes = { at_least = 0 }");
    let mut client = sinks.dial(80);
    client.write_all(&bytes).unwrap();
    if stalls && !bytes.starts_with(b"PRI") {
        read_all(&mut client);
    }
    drop(client);
    let outcome = sinks.outcome();
    assert!(!outcome[0].starts_with("ok"), "{outcome:?}");
    assert_one(outcome, problem);
}

#[test]
fn a_truncated_request_behind_a_whole_one_is_recorded() {
    let sinks = sinks_with("[[http]]\nstub = 'GET /a'");
    sinks.exchange(80, [&get("/a")[..], b"DELETE /b HT"].concat());
    assert!(sinks.outcome()[1].contains("truncated HTTP"));
}

#[test]
fn a_request_that_the_http2_library_refuses_is_recorded() {
    let sinks = sinks_with("[[http]]\nexpect = 'POST /h2'");
    let forbidden_header = http2_frame(1, 5, 3, b"\x82\x86\x84\x00\x0aconnection\x05close");
    sinks.exchange(80, [http2_start(), http2_frame(0, 1, 1, b""), forbidden_header].concat());
    let refused = "api.test:80 it began a message that was malformed or cut off";
    assert_eq!(sinks.outcome(), ["ok POST http://api.test/h2", refused]);
}

#[test]
fn a_body_over_the_limit_is_refused() {
    let sinks = sinks_with("");
    let head = format!("PUT /a HTTP/1.1\r\ncontent-length: {}\r\n\r\n", LARGEST_BODY + 1);
    assert_eq!(statuses(&sinks.exchange(80, head)), ["413"]);
    let bomb = gzip(&vec![0; 1 << 20]).repeat(65);
    let bomb = request("PUT /a", "content-encoding: gzip\r\n", &bomb);
    assert_eq!(statuses(&sinks.exchange(80, bomb)), ["413"]);
    assert_one(sinks.outcome(), "over the limit of 64 MB x2");
}

#[test]
fn a_delay_outlasts_the_stall_limit_and_a_connection_can_be_dropped() {
    let replies = "replies = [{ delay_ms = 700, status = 201 }, { drop_connection = true }]";
    let sinks = sinks_with(&format!("[[http]]\nexpect = 'GET /a'\n{replies}"));
    let mut client = sinks.dial(80);
    client.write_all(&get("/a")).unwrap();
    assert_eq!(statuses(&read_until(&mut client, "\r\n\r\n")), ["201"]);
    client.write_all(&get("/a")).unwrap();
    assert_eq!(read_all(&mut client), "");
    assert_eq!(sinks.outcome(), ["ok GET http://api.test/a x2"]);
}

#[test]
fn the_sink_is_a_proxy() {
    let sinks = sinks_with("");
    let mut client = connect(sinks.http_addr().unwrap());
    client.write_all(b"CONNECT other.test:8080 HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(statuses(&read_until(&mut client, "\r\n\r\n")), ["200"]);
    client.write_all(b"GET /a HTTP/1.0\r\n\r\n").unwrap();
    read_all(&mut client);
    assert_eq!(sinks.recorded(), ["GET http://other.test:8080/a"]);
    connect(sinks.http_addr().unwrap()).write_all(b"CONNECT db.test:22 HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(sinks.outcome(), ["db.test:22 it connected and sent nothing"]);
}

#[test]
fn the_secrets_of_a_request_are_hidden_from_then_on() {
    let sinks = sinks_with("");
    let headers = "authorization: Basic YW5uOmh1bnRlcjIy\r\ncookie: a=1; sid=cookie-value\r\nx-auth: true\r\n";
    sinks.exchange(
        80,
        request("POST /a?api_key=in-query", headers, br#"{"a":{"token":"in-json"}}"#),
    );
    assert_eq!(sinks.outcome(), ["POST http://api.test/a?api_key=<redacted>"]);
    let shown = sinks.context.redactor.text("true ann hunter22 cookie-value in-query in-json");
    assert_eq!(shown, format!("true ann{}", " <redacted>".repeat(4)));
}

fn sinks_with_a_closure() -> Sinks {
    let sinks = sinks_with("[[http]]\nstub = 'GET /*'");
    let closure = Condition::new(Part::Whole, Check::Closure(0));
    sinks.call(SinkCall::Http(RuleCall::Narrow(0, closure)), &Actor::default());
    sinks
}

#[test]
fn a_closure_decides_and_its_panic_fails_the_test() {
    let sinks = sinks_with_a_closure();
    let panicked = Answer::Panicked { message: "boom".into(), declared_at: "a.rs:1".into() };
    let test = sinks.clone();
    thread::spawn(move || {
        for answer in [Answer::Matches(true), panicked] {
            let by = &Actor::default();
            let SinkReply::Question { ticket, .. } = test.call(SinkCall::NextQuestion, by) else {
                return;
            };
            test.call(SinkCall::Answer { ticket, answer }, by);
        }
    });
    sinks.dial(80).write_all(&[get("/a"), get("/b")].concat()).unwrap();
    sinks.settle();
    let refused = "GET http://api.test/b [closure: true / false]";
    assert_eq!(sinks.recorded(), ["ok GET http://api.test/a", refused]);
    assert_one(sinks.outcome(), "panicked with \"boom\"");
}

#[test]
fn a_dead_test_neither_hangs_the_sink_nor_permits_the_request() {
    let sinks = sinks_with_a_closure();
    sinks.dial(80).write_all(&get("/a")).unwrap();
    assert_eq!(sinks.outcome(), ["GET http://api.test/a [closure: true / false]"]);
    assert!(matches!(sinks.call(SinkCall::NextQuestion, &Actor::default()), SinkReply::Closed));
}

#[test]
fn a_request_that_is_cancelled_while_it_is_judged_is_still_recorded() {
    let (sinks, by) = (sinks_with("[[http]]\nexpect = 'POST /h2'"), Actor::default());
    let closure = Condition::new(Part::Whole, Check::Closure(0));
    sinks.call(SinkCall::Http(RuleCall::Narrow(0, closure)), &by);
    let mut client = sinks.dial(80);
    client.write_all(&[http2_start(), http2_frame(0, 1, 1, b"")].concat()).unwrap();
    let SinkReply::Question { ticket, .. } = sinks.call(SinkCall::NextQuestion, &by) else {
        panic!("no question")
    };
    let cancel = http2_frame(3, 0, 1, &8u32.to_be_bytes());
    client.write_all(&cancel).unwrap();
    assert!(!sinks.is_settled());
    sinks.call(SinkCall::Answer { ticket, answer: Answer::Matches(true) }, &by);
    sinks.settle();
    assert_eq!(sinks.recorded(), ["ok POST http://api.test/h2"]);
}

#[test]
fn a_change_to_the_rules_that_cannot_be_read_fails_the_test() {
    let sinks = sinks_with("");
    sinks.follow(Box::new(|| Err(io::ErrorKind::UnexpectedEof.into())));
    let lost = "the supervisor a stub or expectation was lost: unexpected end of file";
    assert_eq!(sinks.outcome(), [lost]);
}
