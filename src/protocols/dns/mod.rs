//! Gives each name an address of its own, so that a connection tells which name was meant.

mod search;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};

use simple_dns::rdata::{MX, RData, SRV};
use simple_dns::{
    CLASS, Name, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::search::Search;
use super::connection::Connection;
use super::context::Context;
use super::endpoint::Endpoint;
use super::protocol::Protocol;
use super::socket::Socket;
use super::tasks::Task;
use crate::config::DNS_PORT;
use crate::config::ports::is_localhost;
use crate::lock;
use crate::model::{Action, Actor};

/// The block 198.18.0.0/15, which is reserved for benchmarks and routed nowhere.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
/// Later names share the next address, which has no name.
const MOST_NAMES: usize = (1 << 17) - 3;
const SECONDS_TO_LIVE: u32 = 60;

pub(super) struct DnsSink {
    context: Arc<Context>,
    zone: Mutex<Zone>,
}

#[derive(Default)]
struct Zone {
    /// In the order of their addresses.
    names: Vec<String>,
    places: HashMap<String, usize>,
    pinned: Vec<(String, Vec<IpAddr>)>,
}

impl DnsSink {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), zone: Mutex::default() })
    }

    pub fn pin(&self, name: &str, addresses: Vec<IpAddr>) {
        lock(&self.zone).pinned.push((name.trim_end_matches('.').to_ascii_lowercase(), addresses));
    }

    pub fn name_of(&self, address: IpAddr) -> Option<String> {
        let (zone, address) = (lock(&self.zone), address.to_canonical());
        // A client that dials loopback has seldom used a name, even if a granted one leads there.
        let pinned = zone.pinned.iter().find(|(_, real)| real.contains(&address));
        if let Some((name, _)) = pinned.filter(|_| !address.is_loopback()) {
            return Some(name.clone());
        }
        let IpAddr::V4(address) = address else { return None };
        zone.names.get(address.to_bits().checked_sub(FIRST_ADDRESS)? as usize).cloned()
    }

    /// Every name exists, except those under `.invalid`, and a pinned, local or invalid name with a
    /// search domain appended. The resolver must go on to try such a name as it is.
    fn exists(&self, name: &str) -> bool {
        let pinned = &lock(&self.zone).pinned;
        let is_pinned = |name: &str| pinned.iter().any(|(other, _)| other == name);
        let is_invalid = |name: &str| name.rsplit('.').next() == Some("invalid");
        let is_special = |stem| is_pinned(stem) || is_invalid(stem) || is_localhost(stem);
        is_pinned(name)
            || is_localhost(name)
            || !(is_invalid(name) || Search::of_this_machine().stems(name).any(is_special))
    }

    fn addresses_of(&self, name: String) -> Vec<IpAddr> {
        let Zone { names, places, pinned } = &mut *lock(&self.zone);
        if let Some((_, real)) = pinned.iter().find(|(other, _)| *other == name) {
            return real.clone();
        }
        if is_localhost(&name) {
            return vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        }
        let name = Search::of_this_machine().as_given(&name).to_owned();
        let place = places.get(&name).copied().unwrap_or(names.len());
        if place == names.len() && place < MOST_NAMES {
            places.insert(name.clone(), place);
            names.push(name);
        }
        vec![Ipv4Addr::from_bits(FIRST_ADDRESS + place as u32).into()]
    }

    pub fn answer(&self, bytes: &[u8], by: &dyn Fn() -> Actor) -> Option<Vec<u8>> {
        let query = Packet::parse(bytes).ok().filter(|query| {
            query.questions.len() == 1
                && query.opcode() == OPCODE::StandardQuery
                && !query.has_flags(PacketFlag::RESPONSE)
        });
        let Some(query) = query else {
            let problem = "a malformed DNS query".into();
            let action = Action::Connection { destination: "nameserver:53".into(), problem };
            self.context.record(action, by(), false, self.context.decoys.found_in(bytes));
            // An error spares the client a timeout.
            let mut reply = Packet::new_reply(u16::from_be_bytes(*bytes.first_chunk()?));
            *reply.rcode_mut() = RCODE::FormatError;
            return reply.build_bytes_vec().ok();
        };
        let question = &query.questions[0];
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_AVAILABLE);
        if query.has_flags(PacketFlag::RECURSION_DESIRED) {
            reply.set_flags(PacketFlag::RECURSION_DESIRED);
        }
        reply.questions.push(question.clone());
        let record =
            |data| ResourceRecord::new(question.qname.clone(), CLASS::IN, SECONDS_TO_LIVE, data);
        if self.exists(&question.qname.to_string().to_ascii_lowercase()) {
            reply.answers.extend(self.records(question).into_iter().map(record));
        } else {
            *reply.rcode_mut() = RCODE::NameError;
        }
        reply.build_bytes_vec_compressed().ok()
    }

    fn records<'a>(&self, question: &'a Question<'a>) -> Vec<RData<'a>> {
        let name = || question.qname.to_string().to_ascii_lowercase();
        match question.qtype {
            QTYPE::TYPE(wanted @ (TYPE::A | TYPE::AAAA)) => {
                let records = self.addresses_of(name()).into_iter().map(|address| match address {
                    IpAddr::V4(address) => RData::A(address.into()),
                    IpAddr::V6(address) => RData::AAAA(address.into()),
                });
                records.filter(|record| record.type_code() == wanted).collect()
            }
            QTYPE::TYPE(TYPE::MX) => {
                vec![RData::MX(MX { preference: 10, exchange: question.qname.clone() })]
            }
            // Without an answer the client would give up, and its attempt would go unseen.
            QTYPE::TYPE(TYPE::SRV) => {
                let host = question.qname.get_labels().get(2..).unwrap_or_default();
                let port = port_of_service(name().split('.').next().unwrap_or_default());
                let target = Name::new_with_labels(host);
                vec![RData::SRV(SRV { priority: 0, weight: 0, port, target })]
            }
            _ => Vec::new(),
        }
    }
}

fn port_of_service(service: &str) -> u16 {
    const DISCARD: u16 = 9;
    match service {
        "_http" => 80,
        "_https" => 443,
        "_smtp" => 25,
        "_submission" => 587,
        "_submissions" => 465,
        "_mongodb" => 27017,
        _ => DISCARD,
    }
}

impl Protocol for DnsSink {
    fn takes(&self, dialled: &Endpoint) -> bool {
        dialled.port == DNS_PORT
    }

    /// Over TCP, each packet follows its length.
    fn serve(self: Arc<Self>, mut socket: Socket, connection: Arc<Connection>) -> Task {
        Box::pin(async move {
            while let Ok(length) = socket.read_u16().await {
                let mut query = vec![0; length.into()];
                if socket.read_exact(&mut query).await.is_err() {
                    return connection.report("a truncated DNS query");
                }
                connection.begin_message();
                let reply = self.answer(&query, &|| connection.by.clone());
                connection.served();
                if socket.ahead().is_empty() {
                    connection.understood();
                }
                let Some(reply) = reply else { return };
                let _ = socket
                    .write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat())
                    .await;
            }
        })
    }
}
