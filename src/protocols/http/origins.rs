//! Which hosts and ports the HTTP rules are about, for use before any request is known.

use super::HttpSink;
use crate::config::stubs::{Check, HttpReply, Part, Rule, like};
use crate::protocols::endpoint::Endpoint;

const LOCAL_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

impl HttpSink {
    /// The patterns of `fetch` grants count as rules here.
    fn any_rule(&self, test: &dyn Fn(&Rule<HttpReply>) -> bool) -> bool {
        self.rules.any(test) || self.fetcher.get().is_some_and(|it| it.rules().any(test))
    }

    /// Whether a rule that permits requests has an origin that passes `test`.
    pub fn permits(&self, test: impl Fn(Option<(&str, &str)>) -> bool) -> bool {
        self.any_rule(&|rule| rule.wanted().most() > 0 && test(origin(rule)))
    }

    /// Whether a rule gives this port by its number, for a host pattern that passes `test`.
    pub fn names_port(&self, port: u16, test: fn(&str) -> bool) -> bool {
        let port = port.to_string();
        self.any_rule(&|rule| origin(rule).is_some_and(|(host, named)| named == port && test(host)))
    }

    pub fn may_stub_local_port(&self, port: u16) -> bool {
        let port = port.to_string();
        self.permits(|origin| {
            origin.is_none_or(|(host, named)| like(named, &port) && may_be_local(host))
        })
    }
}

/// Whether the patterns for a host and a port cover `endpoint`.
pub(super) fn covers((host, port): (&str, &str), endpoint: &Endpoint) -> bool {
    let aliases = if endpoint.is_local() { &LOCAL_HOSTS[..] } else { &[] };
    like(port, &endpoint.port.to_string())
        && (like(host, &endpoint.host) || aliases.iter().any(|alias| like(host, alias)))
}

pub(super) fn may_be_local(pattern: &str) -> bool {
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
