//! gRPC, WebSocket and server-sent events.

use rstest::rstest;

use super::http::{get, gzip, http2_frame, request};
use super::*;

const ANYTHING: &str = "[[http]]\nexpect = '* /*'\ntimes.at_least = 0";

/// The preface and `POST http://api.test/a.B/Call`, then `body` with the call still open.
pub(super) fn grpc_call(body: &[u8]) -> Vec<u8> {
    let headers = b"\x83\x86\x04\x09/a.B/Call\x01\x08api.test\x0f\x10\x10application/grpc\
                    \x00\x0dgrpc-encoding\x04gzip";
    let start = [http2_frame(4, 0, 0, b""), http2_frame(1, 4, 1, headers)].concat();
    [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &start[..], &http2_frame(0, 0, 1, body)].concat()
}

pub(super) fn grpc_message(flag: u8, message: &[u8]) -> Vec<u8> {
    [&[flag][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// Reads until the server ends the first stream, and gives its data.
fn read_call(client: &mut TcpStream) -> Vec<u8> {
    let mut data = Vec::new();
    loop {
        let mut head = [0; 9];
        client.read_exact(&mut head).unwrap();
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        client.read_exact(&mut payload).unwrap();
        match (head[3], head[4] & 1) {
            (0, _) => data.extend(payload),
            (1, 1) => return data,
            _ => {}
        }
    }
}

pub(super) fn handshake() -> Vec<u8> {
    let headers = "connection: Upgrade\r\nupgrade: WebSocket\r\n\
                   sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\nsec-websocket-protocol: a, b\r\n";
    request("GET /feed", headers, b"")
}

/// A short frame from a client.
pub(super) fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [1, 2, 3, 4];
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first, 0x80 | payload.len() as u8].into_iter().chain(mask).chain(masked).collect()
}

#[test]
fn each_grpc_message_is_judged_and_an_unexpected_call_is_ended() {
    let rule = "expect = 'POST /a.B/Call'\nbody = 'one'\ntimes = 2\nreply.protobuf = { 1 = 7 }";
    let sinks = sinks_with(&format!("[[http]]\n{rule}"));
    let leak = grpc_message(0, sinks.decoy().as_bytes());
    let messages = [grpc_message(0, b"one"), grpc_message(1, &gzip(b"one")), leak].concat();
    let mut client = sinks.dial(80);
    client.write_all(&grpc_call(&messages)).unwrap();
    let replies = [grpc_message(0, b"\x08\x07").repeat(2), grpc_message(0, b"")].concat();
    assert_eq!(read_call(&mut client), replies);
    drop(client);
    let outcome = sinks.outcome();
    assert_eq!(outcome[0], "ok POST http://api.test/a.B/Call (Call) x2");
    assert!(outcome[1].ends_with(r#"["KEY"]"#) && outcome.len() == 2, "{outcome:?}");
}

#[rstest]
#[case(b"\0\0\0\0\x09abc", "cut off or stalled")]
#[case(b"\0\0", "cut off or stalled")]
#[case(b"\x07\0\0\0\0", "unknown flag")]
#[case(b"\0\xff\xff\xff\xff", "over the limit")]
#[case(b"\x01\0\0\0\x02no", "Content-Encoding")]
fn a_malformed_grpc_message_is_an_effect(#[case] bytes: &[u8], #[case] problem: &str) {
    let sinks = sinks_with(ANYTHING);
    let mut client = sinks.dial(80);
    client.write_all(&grpc_call(&[&grpc_message(0, b"whole"), bytes].concat())).unwrap();
    read_call(&mut client);
    drop(client);
    let outcome = sinks.outcome();
    assert!(matches!(&outcome[..], [_, bad] if bad.contains(problem)), "{outcome:?}");
}

#[test]
fn a_grpc_call_without_a_message_is_answered_and_recorded() {
    let sinks =
        sinks_with("[[http]]\nexpect = 'POST /*'\nreply = { text = 'hi', grpc_status = 0 }");
    let mut client = sinks.dial(80);
    client.write_all(&grpc_call(b"")).unwrap();
    assert_eq!(read_call(&mut client), grpc_message(0, b"hi"));
    drop(client);
    assert_eq!(sinks.outcome(), ["ok POST http://api.test/a.B/Call (Call)"]);
}

#[test]
fn grpc_web_has_its_status_in_the_body() {
    let sinks = sinks_with("");
    let header = "content-type: application/grpc-web+proto\r\n";
    let reply = sinks.exchange(80, request("POST /a.B/Call", header, &grpc_message(0, b"")));
    assert!(reply.contains("\0\0\0\x10grpc-status: 0\r\n"), "{reply:?}");
}

#[test]
fn a_websocket_is_greeted_and_each_message_is_judged() {
    let sinks = sinks_with(
        "[[http]]\nstub = 'GET ws://api.test/feed'\nreply.text = 'hello'\n\
         [[http]]\nexpect = 'SEND ws://api.test/feed'\nbody = 'buy 1'\nreply.text = 'bought'",
    );
    let mut client = sinks.dial(80);
    client.write_all(&handshake()).unwrap();
    let greeting = read_until(&mut client, "\u{81}\x05hello");
    assert!(
        greeting.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo=") && greeting.contains("protocol: a\r")
    );
    client.write_all(&[frame(1, b"buy"), frame(0x89, b"?"), frame(0x80, b" 1")].concat()).unwrap();
    assert_eq!(read_until(&mut client, "bought"), "\u{8a}\x01?\u{81}\x06bought");
    client.write_all(&frame(0x82, sinks.decoy().as_bytes())).unwrap();
    // The message was not expected, so the sink does not leave its sender waiting.
    assert!(read_all(&mut client).ends_with("dry-test has no reply for this socket"));
    drop(client);
    let outcome = sinks.outcome();
    assert_eq!(outcome[..2], ["ok GET ws://api.test/feed", "ok SEND ws://api.test/feed"]);
    assert!(outcome[2].starts_with("SEND") && outcome[2].ends_with(r#"["KEY"]"#), "{outcome:?}");
}

#[test]
fn a_message_is_recorded_during_a_pause_and_an_idle_socket_is_no_effect() {
    let reply = "reply.stream = [{ text = 'late', delay_ms = 600_000 }]";
    let sinks = sinks_with(&format!("[[http]]\nstub = 'GET /feed'\n{reply}"));
    let mut client = sinks.dial(80);
    client.write_all(&[handshake(), frame(0x81, b"a")].concat()).unwrap();
    sinks.settle();
    assert_eq!(sinks.recorded()[1], "SEND ws://api.test/feed [method: GET / SEND]");
    assert!(sinks.outcome().is_empty());
}

#[test]
fn graphql_over_a_websocket_is_answered_and_no_stub_covers_its_mutation() {
    let sinks = sinks_with("[[http]]\nstub = 'GET /feed'\n[[http]]\nstub = 'SEND /feed'");
    let mutation = br#"{"id":"1","type":"subscribe","payload":{"query":"mutation W {w}"}}"#;
    let mut client = sinks.dial(80);
    let frames = [frame(0x81, br#"{"type":"connection_init"}"#), frame(0x81, mutation)];
    client.write_all(&[handshake(), frames.concat()].concat()).unwrap();
    let replies = read_until(&mut client, "complete");
    assert!(replies.contains("connection_ack") && replies.contains(r#"{"data":{"w":null}}"#));
    let refused = "SEND ws://api.test/feed (mutation W) [intent: a read / a write]";
    assert_eq!(sinks.outcome()[1..], ["ok SEND ws://api.test/feed (connection_init)", refused]);
}

#[rstest]
#[case(b"\x81\x01a".to_vec(), "no mask")]
#[case(frame(0x83, b""), "opcode")]
#[case(frame(0xc1, b""), "opcode")]
#[case(frame(0x80, b"a"), "opcode")]
#[case(frame(0x81, b"\xff"), "not UTF-8")]
#[case(frame(0x01, b"never ended"), "cut off or stalled")]
#[case(b"\x81".to_vec(), "cut off or stalled")]
#[case(b"\x82\xff\xff\xff\xff\xff\xff\xff\xff\xff".to_vec(), "over the limit")]
fn a_malformed_websocket_frame_is_an_effect(#[case] bytes: Vec<u8>, #[case] problem: &str) {
    let sinks = sinks_with(ANYTHING);
    let mut client = sinks.dial(80);
    client.write_all(&[handshake(), frame(0x81, b"whole"), bytes].concat()).unwrap();
    read_all(&mut client);
    let outcome = sinks.outcome();
    assert!(matches!(&outcome[..], [_, _, bad] if bad.contains(problem)), "{outcome:?}");
}

#[test]
fn events_come_one_at_a_time() {
    let events = "{ event = 'tick', text = \"a\\nb\" }, { json.n = 1 }";
    let stream = format!("reply.stream = [{events}, {{ text = 'late', delay_ms = 600_000 }}]");
    let sinks = sinks_with(&format!("[[http]]\nstub = 'GET /events'\n{stream}"));
    let mut client = sinks.dial(80);
    client.write_all(&get("/events")).unwrap();
    let reply = read_until(&mut client, "data: {\"n\":1}\n\n");
    assert!(reply.contains("text/event-stream"), "{reply}");
    assert!(reply.contains("event: tick\ndata: a\ndata: b\n\n"), "{reply}");
    drop(client);
    assert_eq!(sinks.outcome(), ["ok GET http://api.test/events"]);
}
