//! A host and a port.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use crate::config::ports::is_localhost;

/// Where a client believes that it is connected.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Endpoint {
    /// As a URL has it: in lower case, and an IPv6 address in brackets. Or a Unix socket's path.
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

    pub fn of_socket(path: &Path) -> Self {
        Self { host: path.to_string_lossy().into_owned(), port: 0 }
    }

    pub fn socket(&self) -> Option<&Path> {
        self.host.starts_with('/').then(|| Path::new(&self.host))
    }

    pub fn is_local(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        is_localhost(&self.host) || address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.socket() {
            Some(_) => f.write_str(&self.host),
            None => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
