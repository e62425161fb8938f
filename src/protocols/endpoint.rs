//! A host and a port.

use std::fmt;
use std::net::IpAddr;

use crate::config::ports::is_localhost;

/// Where a client believes that it is connected.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Endpoint {
    /// As a URL has it: in lower case, and an IPv6 address in brackets.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn named(host: &str, port: u16) -> Self {
        Self { host: host.trim_end_matches('.').to_ascii_lowercase(), port }
    }

    pub fn numeric(address: IpAddr, port: u16) -> Self {
        let host = if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
        Self { host, port }
    }

    pub fn is_local(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        is_localhost(&self.host) || address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
