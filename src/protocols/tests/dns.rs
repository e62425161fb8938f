use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, Question, TYPE};

use super::*;

pub(super) fn query(name: &str, kind: TYPE) -> Vec<u8> {
    let mut packet = Packet::new_query(7);
    let name = Name::new_unchecked(name);
    packet.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
    packet.build_bytes_vec().unwrap()
}

fn answers(sinks: &Sinks, name: &str, kind: TYPE) -> Vec<String> {
    let reply = sinks.answer_dns(&query(name, kind), &Actor::default).unwrap();
    let records = Packet::parse(&reply).unwrap().answers.into_iter();
    let shown = records.map(|record| match record.rdata {
        RData::A(a) => std::net::Ipv4Addr::from(a.address).to_string(),
        RData::AAAA(a) => std::net::Ipv6Addr::from(a.address).to_string(),
        RData::MX(mx) => mx.exchange.to_string(),
        RData::SRV(srv) => format!("{}:{}", srv.target, srv.port),
        other => panic!("{other:?}"),
    });
    shown.collect()
}

pub(super) fn resolve(sinks: &Sinks, name: &str) -> IpAddr {
    answers(sinks, name, TYPE::A)[0].parse().unwrap()
}

#[test]
fn each_name_has_an_address_of_its_own() {
    let sinks = sinks_with("");
    let addresses = ["a.test", "b.test", "A.Test", "app.localhost"].map(|n| resolve(&sinks, n));
    assert_eq!(
        addresses.map(|ip| ip.to_string()),
        ["198.18.0.1", "198.18.0.2", "198.18.0.1", "127.0.0.1"]
    );
    assert_eq!(sinks.host_name("::ffff:198.18.0.2".parse().unwrap()).unwrap(), "b.test");
    assert_eq!(sinks.host_name("198.18.0.3".parse().unwrap()), None);
    assert!(answers(&sinks, "a.test", TYPE::AAAA).is_empty());
    assert_eq!(answers(&sinks, "a.test", TYPE::MX), ["a.test"]);
    assert_eq!(answers(&sinks, "_mongodb._tcp.a.test", TYPE::SRV), ["a.test:27017"]);
    assert!(sinks.outcome().is_empty());
}

#[test]
fn a_pinned_host_has_its_real_addresses() {
    let sinks = sinks_with("");
    sinks.pin_host("Staging.test", ["192.0.2.1", "2001:db8::1"].map(|a| a.parse().unwrap()).into());
    assert_eq!(answers(&sinks, "staging.test", TYPE::A), ["192.0.2.1"]);
    assert_eq!(answers(&sinks, "staging.test", TYPE::AAAA), ["2001:db8::1"]);
}

#[test]
fn a_malformed_query_is_refused_and_recorded() {
    let sinks = sinks_with("");
    let reply = sinks.answer_dns(&query("a.test", TYPE::A)[..15], &Actor::default).unwrap();
    assert_eq!(Packet::parse(&reply).unwrap().rcode(), simple_dns::RCODE::FormatError);
    assert_eq!(sinks.outcome(), ["nameserver:53 a malformed DNS query"]);
}

pub(super) fn framed(packet: &[u8]) -> Vec<u8> {
    [&(packet.len() as u16).to_be_bytes(), packet].concat()
}

#[test]
fn queries_over_tcp_are_answered_and_a_truncated_one_is_recorded() {
    let sinks = sinks_with("");
    let framed = framed(&query("a.test", TYPE::A));
    assert_eq!(sinks.exchange(53, framed.repeat(2)).matches("test").count(), 2);
    assert!(sinks.recorded().is_empty());
    sinks.exchange(53, &framed[..9]);
    assert_one(sinks.outcome(), "a truncated DNS query");
}
