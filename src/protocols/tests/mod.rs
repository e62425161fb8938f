//! Drives the sinks with raw bytes, which real clients would not send.

mod api;
mod command;
mod dns;
pub(super) mod fuzz;
mod http;
mod mail;
mod streams;
#[cfg(feature = "tls")]
mod tls;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::time::Duration;

use super::*;
use crate::Message;
use crate::model::{Action, Effect, Nearest};
use crate::wire::sinks::{Arrival, RuleCall, Selection};

const DECOY: &str = "KEY";

fn impatient() -> Arc<Shared> {
    let limit = Duration::from_millis(500);
    Arc::new(Shared { greeting_limit: limit, stall_limit: limit, ..Shared::new() })
}

/// Sinks with the rules of a stubs file, and one decoy.
fn sinks_with(stubs: &str) -> Sinks {
    let decoys = Arc::new(Decoys::new(&[DECOY.into()]));
    let sinks = Sinks::new(impatient(), Arc::default(), Arc::default(), decoys);
    sinks.load(&Stubs::parse(Path::new("stubs.toml"), stubs).unwrap());
    sinks
}

impl Sinks {
    fn decoy(&self) -> &str {
        self.context.decoys.values().next().unwrap().1
    }

    /// Connects as the guard would for a client that dials `api.test`.
    fn dial(&self, port: u16) -> TcpStream {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = connect(listener.local_addr().unwrap());
        let destination = SocketAddr::new(dns::resolve(self, "api.test"), port);
        self.serve_tcp(listener.accept().unwrap().0, destination, Actor::default());
        client
    }

    /// Sends everything, and reads all that comes back.
    fn exchange(&self, port: u16, bytes: impl AsRef<[u8]>) -> String {
        let mut client = self.dial(port);
        client.write_all(bytes.as_ref()).unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        read_all(&mut client)
    }

    fn messages(&self) -> Vec<Message> {
        let all = RuleCall::Seen { among: Selection::Accepted, count: 0, limit: Duration::ZERO };
        let SinkReply::Seen(arrivals) = self.mail.rules.call(all) else { panic!("no list") };
        let messages = arrivals.into_iter().map(|arrival| match arrival {
            Arrival::Message(mail) => Message::new(*mail),
            other => panic!("{other:?}"),
        });
        messages.collect()
    }

    /// Finishes, and gives a line for each effect and each unmet expectation.
    fn outcome(&self) -> Vec<String> {
        let unmet = self.finish().into_iter();
        let unmet = unmet.map(|one| format!("unmet {}: {} {}", one.rule, one.wanted, one.seen));
        self.recorded().into_iter().chain(unmet).collect()
    }

    fn recorded(&self) -> Vec<String> {
        let effects = self.context.ledger.take().kept.into_iter().map(|mut effect| {
            self.context.redactor.effect(&mut effect);
            line_of(effect)
        });
        effects.collect()
    }
}

fn connect(address: SocketAddr) -> TcpStream {
    let client = TcpStream::connect(address).unwrap();
    client.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    client
}

fn read_all(client: &mut dyn Read) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = client.read_to_end(&mut bytes) {
        let is_timeout =
            matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut);
        assert!(!is_timeout, "the sink hung");
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Reads one byte at a time, so that nothing past `ending` is taken.
fn read_until(client: &mut dyn Read, ending: &str) -> String {
    let (mut text, mut byte) = (String::new(), [0]);
    while !text.ends_with(ending) {
        client.read_exact(&mut byte).unwrap_or_else(|error| panic!("{error} after {text:?}"));
        text.push(byte[0].into());
    }
    text
}

fn line_of(effect: Effect) -> String {
    let near = |nearest: Option<Nearest>| {
        let differences = nearest.into_iter().flat_map(|nearest| nearest.differences);
        let each =
            differences.map(|one| format!(" [{}: {} / {}]", one.part, one.expected, one.actual));
        each.collect::<String>()
    };
    let mut line = match effect.action {
        Action::Request { method, url, operation, nearest, .. } => {
            let operation = operation.map(|name| format!(" ({name})")).unwrap_or_default();
            format!("{method} {url}{operation}{}", near(nearest))
        }
        Action::Mail { from, to, subject, refused, nearest } => {
            let refused = refused.map(|code| format!(" {code}")).unwrap_or_default();
            format!("<{from}> {} {subject:?}{refused}{}", to.join(","), near(nearest))
        }
        Action::Command { name, args } => format!("{name} {args:?}"),
        Action::Connection { destination, problem } => format!("{destination} {problem}"),
        other => format!("{other:?}"),
    };
    if effect.times > 1 {
        line += &format!(" x{}", effect.times);
    }
    if !effect.decoys.is_empty() {
        line += &format!(" {:?}", effect.decoys);
    }
    if effect.permitted { format!("ok {line}") } else { line }
}

#[track_caller]
fn assert_one(outcome: Vec<String>, expected: &str) {
    assert!(matches!(&outcome[..], [only] if only.contains(expected)), "{outcome:#?}");
}

#[test]
fn a_silent_connection_is_an_effect_unless_a_rule_covers_it() {
    let stubs = "[[http]]\nstub = 'GET http://api.test:8080/a'\n[[http]]\nstub = 'GET /bare'";
    let sinks = sinks_with(stubs);
    for port in [8080, 80, 22] {
        drop(sinks.dial(port));
    }
    assert_eq!(sinks.outcome(), ["api.test:22 it connected and sent nothing"]);
}

#[test]
fn a_client_that_waits_for_a_greeting_is_cut_off() {
    let sinks = sinks_with("");
    assert_eq!(read_all(&mut sinks.dial(2222)), "");
    assert_eq!(sinks.outcome(), ["api.test:2222 it connected and sent nothing"]);
}

#[test]
fn a_connection_that_is_still_open_at_the_end_is_recorded() {
    let sinks = sinks_with("");
    let _open = sinks.dial(443);
    assert_eq!(sinks.outcome(), ["api.test:443 it connected and sent nothing"]);
}

#[test]
fn another_protocol_is_recorded_with_its_decoys() {
    let sinks = sinks_with("");
    sinks.exchange(9000, format!("*2\r\n$4\r\nAUTH\r\n{}\r\n", sinks.decoy()));
    assert_eq!(sinks.outcome(), [r#"api.test:9000 it spoke a protocol other than HTTP ["KEY"]"#]);
}

#[test]
fn ports_are_claimed_by_mail_and_by_local_rules() {
    let stubs = "[[http]]\nstub = 'GET http://localhost:8080/'\n\
                 [[http]]\nstub = 'GET http://api.test:8081/'";
    let sinks = sinks_with(stubs);
    let own = sinks.http_addr().unwrap().port();
    assert_eq!(
        [25, 8080, own, 8081, 80].map(|p| sinks.claims(p)),
        [true, true, true, false, false]
    );
    assert!(sinks.outcome().is_empty());
}

#[test]
fn finishing_closes_the_listeners_and_frees_everything() {
    let sinks = sinks_with("");
    let address = sinks.mail_addr().unwrap();
    let _open = connect(address);
    assert!(sinks.outcome().is_empty());
    assert_eq!(Arc::strong_count(&sinks.dispatcher), 1);
}
