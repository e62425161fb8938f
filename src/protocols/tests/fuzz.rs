//! Feeds mutated sessions to each sink, and looks for a panic, a hang or a lost connection.
//!
//! Each target runs briefly with the other tests. For a real run:
//! `FUZZ_SECONDS=600 FUZZ_SEED=2 cargo test --lib fuzz -- --nocapture --test-threads 8`

use std::io::Cursor;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Once};
use std::time::Instant;
use std::{env, thread};

use fastrand::Rng;
use simple_dns::TYPE;
use tokio::io::AsyncReadExt;

use super::*;
use crate::protocols::connection::Connection;
use crate::secret::Stream;

const QUICK_ROUNDS: u64 = 200;
const HANG: Duration = Duration::from_secs(45);

/// The HTTP rule covers no connection, so each one must leave an effect.
const STUBS: &str = r#"
[[http]]
expect = "POST https://*.test:*/a/*?n=1"
json_includes = { a = [1, { b = 2.5 }] }
headers = { x-never = "1" }
times = { at_least = 0, at_most = 0 }
replies = [{ status = 503, delay_ms = 1 }, { json = {}, headers = { a = "b" } }]
[[mail]]
to = "gone@*"
reply = 550
[[command]]
name = "deploy"
args = ["*"]
"#;

/// The runtime swallows a task's panic, so a hook has to see it.
static SINK_PANICKED: AtomicBool = AtomicBool::new(false);

pub(in crate::protocols) fn fuzz(seeds: &[Vec<u8>], target: impl Fn(&[u8], &mut Rng)) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let is_sink = thread::current().name() == Some(threads::THREAD_NAME);
            SINK_PANICKED.fetch_or(is_sink, Ordering::SeqCst);
            usual(panic);
        }));
    });
    let setting = |name| env::var(name).map_or(0, |number| number.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(setting("FUZZ_SECONDS"));
    let (mut rng, mut rounds) = (Rng::with_seed(setting("FUZZ_SEED")), 0);
    while rounds < QUICK_ROUNDS || Instant::now() < end {
        let (input, started) = (mutant(seeds, &mut rng), Instant::now());
        let passed = panic::catch_unwind(AssertUnwindSafe(|| target(&input, &mut rng))).is_ok();
        let passed = passed && !SINK_PANICKED.load(Ordering::SeqCst) && started.elapsed() < HANG;
        assert!(passed, "round {rounds} failed on b\"{}\"", input.escape_ascii());
        rounds += 1;
    }
    println!("{}: {rounds} inputs", thread::current().name().unwrap_or_default());
}

fn mutant(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    const TOKENS: &[&str] = &[
        "\r\n",
        "\n",
        "\0",
        ".",
        "\"",
        "\\",
        ":",
        "=",
        "%",
        "*",
        "é",
        "<",
        "@",
        "99999999999999999999",
    ];
    let mut bytes = seeds[rng.usize(..seeds.len())].clone();
    for _ in 0..rng.usize(1..6) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..12));
        let (replaced, insert) = match rng.u8(..7) {
            0 => (start..end, Vec::new()),
            1 => (start..bytes.len(), Vec::new()),
            2 => (start..end.min(start + 1), vec![rng.u8(..)]),
            3 => (start..start, TOKENS[rng.usize(..TOKENS.len())].into()),
            4 => (start..start, bytes[start..end].repeat(rng.usize(..300))),
            _ => {
                let other = &seeds[rng.usize(..seeds.len())];
                let from = rng.usize(..=other.len());
                (start..end, other[from..rng.usize(from..=other.len())].to_vec())
            }
        };
        bytes.splice(replaced, insert);
    }
    bytes
}

fn fresh_sinks() -> Sinks {
    static SHARED: LazyLock<(Arc<Shared>, Arc<Decoys>, Stubs)> = LazyLock::new(|| {
        let stubs = Stubs::parse(Path::new("stubs.toml"), STUBS).unwrap();
        (Arc::new(Shared::new()), Arc::new(Decoys::new(&[DECOY.into()])), stubs)
    });
    let sinks = Sinks::new(SHARED.0.clone(), Arc::default(), Arc::default(), SHARED.1.clone());
    sinks.load(&SHARED.2);
    sinks
}

/// Serves `input` in two pieces, from memory, and gives what was recorded.
fn session(port: u16, input: &[u8], rng: &mut Rng) -> Vec<String> {
    let sinks = fresh_sinks();
    let (first, second) = input.split_at(rng.usize(..=input.len()));
    let reader = AsyncReadExt::chain(Cursor::new(first.to_vec()), Cursor::new(second.to_vec()));
    let connection = Connection::new(
        sinks.dispatcher.clone(),
        Endpoint::named("a.test", port),
        Actor::default(),
        false,
    );
    connection.spawn(|| Ok(Box::new(tokio::io::join(reader, tokio::io::sink()))));
    sinks.settle();
    for message in sinks.messages() {
        assert!(message.links().iter().all(|link| link.starts_with("http")));
    }
    sinks.finish();
    assert_eq!(Arc::strong_count(&sinks.dispatcher), 1, "a task outlived the test");
    sinks.recorded()
}

fn never_lost(input: &[u8], rng: &mut Rng) {
    assert!(!session(8080, input, rng).is_empty(), "the connection was lost");
}

#[test]
fn grpc_and_websocket() {
    use super::streams::{frame, grpc_call, grpc_message, handshake};
    let graphql = br#"{"type":"start","payload":{"query":"mutation A($b: C) { d: e { ...F } }"}}"#;
    let frames = [frame(1, b"a"), frame(0x89, b""), frame(0x80, b"b"), frame(0x81, graphql)];
    let messages = [grpc_message(0, b"one"), grpc_message(1, &http::gzip(b"two"))];
    fuzz(&[[handshake(), frames.concat()].concat(), grpc_call(&messages.concat())], never_lost);
}

#[test]
fn http1() {
    let login = "authorization: Basic YW5uOmh1bnRlcjIy\r\ncookie: a=123456; b=2\r\n";
    let seeds = [
        http::request("POST /a/%41?n=1&token=abcdef", login, br#"{"a":[1,{"secret":"abcdef"}]}"#),
        http::request("PUT http://[::1]:80/a", "content-encoding: gzip\r\n", &http::gzip(b"a=1")),
        b"POST / HTTP/1.1\r\nexpect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n".into(),
        [&b"CONNECT b.test:80 HTTP/1.1\r\n\r\n"[..], &http::get("/a"), &http::get("*")].concat(),
    ];
    fuzz(&seeds, never_lost);
}

#[test]
fn http2() {
    let (start, frame) = (http::http2_start, http::http2_frame);
    let seeds = [
        [start(), frame(0, 0, 1, b"{\"a\":"), frame(6, 0, 0, &[0; 8]), frame(0, 1, 1, b"1}")]
            .concat(),
        [start(), frame(1, 5, 3, b"\x82\x86\x84"), frame(3, 0, 1, &[0, 0, 0, 8])].concat(),
    ];
    fuzz(&seeds, never_lost);
}

#[cfg(feature = "tls")]
#[test]
fn tls_hello() {
    let mut hello = Vec::new();
    tls::client(&Shared::new(), "a.test").write_tls(&mut hello).unwrap();
    fuzz(&[[&hello[..], b"\x15\x03\x03\x00\x02\x02\x30"].concat(), hello], never_lost);
}

#[test]
fn smtp() {
    let seeds = [
        format!(
            "EHLO a\r\nAUTH PLAIN AGEAYmJiYg==\r\n{}QUIT\r\n",
            mail::mail(&["a@b"], mail::MULTIPART)
        ),
        format!(
            "AUTH LOGIN\r\nYQ==\r\nYg==\r\n{}RSET\r\nSTARTTLS\r\n",
            mail::mail(&["gone@b", "c@d"], "..")
        ),
    ];
    fuzz(&seeds.map(String::into_bytes), |input, rng| {
        // A session that never names a sender is a pool's spare.
        let began = input.starts_with(b"MAIL FROM:<");
        assert!(!session(25, input, rng).is_empty() || !began, "the mail was lost");
    });
}

#[test]
fn sendmail() {
    let seed = format!("-ti -oi -f me@a -F Me -- a@b,gone@b\n{}", mail::MULTIPART);
    fuzz(&[seed.into_bytes()], |input, _| {
        let (line, content) = input.split_at(input.iter().position(|&b| b == b'\n').unwrap_or(0));
        let sinks = fresh_sinks();
        command::run(&sinks, &format!("sendmail {}", String::from_utf8_lossy(line)), content);
        sinks.finish();
        assert!(!sinks.recorded().is_empty(), "the mail was lost");
    });
}

#[test]
fn dns_packets() {
    let kinds = [TYPE::A, TYPE::AAAA, TYPE::MX, TYPE::SRV];
    fuzz(&kinds.map(|kind| dns::query("_a._tcp.b.test", kind)), |input, rng| {
        let sinks = fresh_sinks();
        let reply = sinks.answer_dns(input, &Actor::default);
        assert!(reply.is_some() || !sinks.recorded().is_empty(), "neither answered nor recorded");
        session(53, &dns::framed(input)[rng.usize(..2)..], rng);
    });
}

#[test]
fn stubs_file() {
    fuzz(&[STUBS.into()], |input, _| {
        match Stubs::parse(Path::new("stubs.toml"), &String::from_utf8_lossy(input)) {
            Ok(stubs) => fresh_sinks().load(&stubs),
            Err(error) => assert!(error.to_string().starts_with("stubs.toml:")),
        }
    });
}

#[test]
fn redaction() {
    const SECRET: &str = "sk_live_123456";
    let seed =
        format!("x://a:b@c?token=1&{SECRET} \\\"secret\\\": \\\"é\\\"\r\nCookie: a\n'pass':'\\''");
    let redactor = Redactor::new();
    redactor.learn(SECRET);
    fuzz(&[seed.into_bytes()], |input, rng| {
        let mut stream = Stream::new();
        let pieces = input.chunks(rng.usize(1..200));
        let mut shown: Vec<u8> = pieces.flat_map(|piece| stream.push(&redactor, piece)).collect();
        shown.extend(stream.finish(&redactor));
        assert!(!String::from_utf8_lossy(&shown).contains(SECRET));
        let text = String::from_utf8_lossy(input);
        assert!(!redactor.text(&text).contains(SECRET));
        Redactor::new().withhold(&text, &text);
    });
}
