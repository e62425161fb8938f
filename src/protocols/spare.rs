//! Tells a pool's spare connection from an attempt to reach something.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Mutex;

use super::connection::{Connection, Endpoint};
use super::{Sinks, lock};
use crate::config::stubs::{Check, HttpReply, Part, Rule, like};
use crate::model::{Action, Actor, Effect};

const MOST_REMEMBERED: usize = 10_000;
const LOCAL_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

#[derive(Default)]
pub(super) struct Spares(Mutex<Endpoints>);

#[derive(Default)]
struct Endpoints {
    /// Where a message arrived, which is an effect in its own right.
    served: HashSet<Endpoint>,
    /// How many TLS connections went unused, and are spares only if a message follows.
    doubtful: HashMap<(Endpoint, Actor), u64>,
}

impl Spares {
    pub fn note_served(&self, dialled: &Endpoint, named: &Endpoint) {
        let served = &mut lock(&self.0).served;
        if served.len() < MOST_REMEMBERED {
            served.insert(dialled.clone());
            if named != dialled {
                served.insert(named.clone());
            }
        }
    }
}

impl Sinks {
    /// Whether a rule or a sink's own address accounts for connecting there.
    pub(super) fn expects_connection(&self, endpoint: &Endpoint) -> bool {
        let port = endpoint.port;
        if self.own_sink_at(endpoint).is_some() {
            return true;
        }
        if self.is_mail_port(port) {
            return self.rules().mail.any(&|rule| rule.wanted().most() > 0);
        }
        let hosts = if endpoint.is_local() { &LOCAL_HOSTS[..] } else { &[] };
        self.rules().http.any(&|rule| {
            rule.wanted().most() > 0
                && match origin(rule) {
                    // A bare path matches any host, but explains no connection to a mere port.
                    None => matches!(port, 80 | 443),
                    Some((host, wanted)) => {
                        like(wanted, &port.to_string())
                            && (like(host, &endpoint.host) || hosts.iter().any(|h| like(host, h)))
                    }
                }
        })
    }

    pub(super) fn names_local_port(&self, port: u16) -> bool {
        let port = port.to_string();
        self.rules().http.any(&|rule| {
            origin(rule).is_some_and(|(host, named)| named == port && may_be_local(host))
        })
    }

    /// Whether a rule gives this port by its number, for any host.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn names_port(&self, port: u16) -> bool {
        let port = port.to_string();
        self.rules().http.any(&|rule| origin(rule).is_some_and(|(_, named)| named == port))
    }

    /// Whether a bare path or a wildcard could permit a request to this local port.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn may_stub_local_port(&self, port: u16) -> bool {
        let port = port.to_string();
        self.rules().http.any(&|rule| {
            rule.wanted().most() > 0
                && origin(rule).is_none_or(|(host, named)| like(named, &port) && may_be_local(host))
        })
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn permits_requests(&self) -> bool {
        self.rules().http.any(&|rule| rule.wanted().most() > 0)
    }

    /// Records a connection that carried no message, unless it was a spare.
    pub(super) fn judge_unused(&self, connection: &Connection, has_spoken: bool) {
        let endpoint = connection.endpoint();
        let is_expected = self.expects_connection(endpoint);
        let is_mail = self.is_mail_port(endpoint.port);
        // Some clients check the certificate after the handshake, and leave without a word.
        let is_unused_https =
            connection.secured.get().is_some() && !is_mail && (is_expected || endpoint.port == 443);
        let mut endpoints = lock(&self.spares.0);
        if endpoints.served.contains(endpoint) || (is_expected && !is_unused_https) {
            return;
        }
        if is_expected && endpoints.doubtful.len() < MOST_REMEMBERED {
            let key = (endpoint.clone(), connection.by.clone());
            return *endpoints.doubtful.entry(key).or_default() += 1;
        }
        drop(endpoints);
        if is_unused_https {
            return connection
                .report_as(Action::UntrustedCertificate { host: endpoint.host.clone() });
        }
        connection.report(match (has_spoken, is_mail) {
            (false, _) => "it connected and sent nothing",
            (true, true) => "it greeted the mail server and sent no mail",
            (true, false) => "it connected and sent no request",
        });
    }

    pub(super) fn record_unexplained_spares(&self) {
        let Endpoints { served, doubtful } = mem::take(&mut *lock(&self.spares.0));
        for ((endpoint, by), times) in doubtful {
            if !served.contains(&endpoint) {
                let action = Action::UntrustedCertificate { host: endpoint.host };
                self.ledger.record(Effect { times, ..Effect::new(action, by) });
            }
        }
    }
}

fn may_be_local(pattern: &str) -> bool {
    Endpoint::named(pattern, 0).is_local() || LOCAL_HOSTS.iter().any(|host| like(pattern, host))
}

/// The patterns for host and port, unless the rule has a bare path.
fn origin(rule: &Rule<HttpReply>) -> Option<(&str, &str)> {
    let pattern = |part: Part| {
        rule.conditions.iter().find_map(|condition| match &condition.check {
            Check::Like(pattern) if condition.part == part => Some(pattern.as_str()),
            _ => None,
        })
    };
    pattern(Part::Host).zip(pattern(Part::Port))
}
