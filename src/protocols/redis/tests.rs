//! Fuzzes everything of Redis that we parse. `FUZZ_SECONDS` makes it a real run.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tokio::io::BufReader;

use super::replies::{self, Answer};
use super::request::{self, Malformed};
use crate::protocols::tests::fuzz::fuzz;
use crate::resp::{Monitored, Reply, encode, quoted, split};

/// Nothing waits when all is in memory.
fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => panic!("it hung"),
    }
}

fn relayed(from_server: &[u8]) -> Vec<u8> {
    let mut to_client = Vec::new();
    at_once(replies::copy(from_server, &mut to_client, || {})).unwrap();
    to_client
}

#[test]
fn fuzz_commands() {
    let seeds = [
        &b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$4\r\n\r\n\0\xff\r\n*0\r\n*-1\r\n"[..],
        b"set \"a \\x41\\n\\\"\" 'b\\'c' d\"e\"\r\n\nPING\n",
    ];
    fuzz(&seeds.map(Vec::from), |input, rng| {
        let mut input = BufReader::with_capacity(rng.usize(1..40), input);
        while let Ok(words) = at_once(request::read(&mut input)) {
            let mut sent = Vec::new();
            encode(&words, &mut sent);
            assert_eq!(at_once(request::read(&mut &sent[..])).as_ref(), Ok(&words));
            let line: Vec<_> = words.iter().map(|word| quoted(word)).collect();
            assert_eq!(split(line.join(" ").as_bytes()), Some(words));
        }
    });
}

#[test]
fn fuzz_replies() {
    let seeds = [
        &b"+OK\r\n-ERR unknown command 'a'\r\n*3\r\n:1\r\n$-1\r\n*1\r\n$3\r\na\nb\r\n"[..],
        b"%1\r\n=5\r\ntxt:a\r\n~2\r\n_\r\n,1.5\r\n>1\r\n!1\r\ne\r\n+RESET\r\n",
        b"+1.2 [3 unix:/a b] \"SET\" \"a\" \"\\x00\"\r\n",
    ];
    fuzz(&seeds.map(Vec::from), |input, _| {
        assert_eq!(relayed(input), input);
        let (mut read, mut skipped) = (input, input);
        while let Ok(reply) = Reply::read(&mut read) {
            assert!(Reply::skip(&mut skipped).is_ok() && read == skipped);
            if let Reply::Bytes(line) = reply {
                Monitored::parse(&line).map(|line| (line.name(), line.words()));
            }
        }
    });
}

#[test]
fn only_the_servers_complaint_is_swapped_and_never_data() {
    let [ok, before_reset] = [Answer::Ok, Answer::BeforeReset].map(|answer| {
        format!("-ERR unknown command '{}', with args\r\n", answer.command().escape_ascii())
    });
    let data = format!("${}\r\n{ok}\r\n*2\r\n+RESET\r\n+help\r\n", ok.len());
    let from_server = format!("{ok}{data}{before_reset}+RESET\r\n+OK\r\n:1\r\n");
    let expected = format!("+OK\r\n{data}+RESET\r\n:1\r\n");
    assert_eq!(relayed(from_server.as_bytes()), expected.as_bytes());
}

#[test]
fn a_command_past_the_limits_is_refused_before_it_arrives() {
    for input in [b"*1\r\n$536870913\r\n".to_vec(), vec![b'a'; 70_000]] {
        assert_eq!(at_once(request::read(&mut &input[..])), Err(Malformed::TooLong));
    }
}
