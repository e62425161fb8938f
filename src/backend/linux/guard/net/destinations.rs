//! The real servers that are granted, audited or known.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use super::address::{canonical, is_local};
use super::listeners::listener_at;
use super::socket::Transport;
use crate::config::paths::last_name;
use crate::config::ports::{ephemeral_server_ports, is_server_port};

/// Endpoints from `dry-test.toml`, with their host names looked up.
#[derive(Default)]
pub(crate) struct Destinations {
    /// Each with its grant, as that was written.
    pub granted: Vec<(SocketAddr, String)>,
    pub granted_sockets: Vec<PathBuf>,
    pub audited: Vec<SocketAddr>,
    pub audited_sockets: Vec<PathBuf>,
    /// The well-known ports in the ephemeral range on which a server ran before the tests began.
    running_servers: Vec<u16>,
}

impl Destinations {
    /// Call it before sealed tests start: a server that comes later may have such a port by chance.
    pub fn note_running_servers(&mut self) {
        let addresses: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let is_served = |&port: &u16| {
            let find = |ip| listener_at(Transport::Tcp, SocketAddr::new(ip, port), 0);
            addresses.into_iter().any(|ip| !matches!(find(ip), Ok(None)))
        };
        self.running_servers = ephemeral_server_ports().filter(is_served).collect();
    }

    /// Whether this local port is a database's, a cache's or a queue's.
    pub(super) fn is_known_server(&self, port: u16) -> bool {
        is_server_port(port) || self.running_servers.contains(&port)
    }

    pub(super) fn grants(&self, destination: SocketAddr) -> impl Iterator<Item = &String> {
        let fitting = self.granted.iter().filter(move |(to, _)| canonical(*to) == destination);
        fitting.map(|(_, written)| written)
    }

    /// A local server answers on more addresses than the one that the audit uses.
    pub(super) fn is_audited(&self, destination: SocketAddr) -> bool {
        self.audited.iter().copied().map(canonical).any(|audited| {
            audited.port() == destination.port()
                && (audited == destination || (is_local(audited) && is_local(destination)))
        })
    }

    /// An audited server on this machine also has a Unix socket, known by its usual name.
    pub(super) fn is_audited_socket(&self, path: &Path) -> bool {
        let name = String::from_utf8_lossy(last_name(path));
        let is_usual_name = |port: u16| {
            name == format!(".s.PGSQL.{port}") || (port == 3306 && name.starts_with("mysql"))
        };
        self.audited_sockets.iter().any(|audited| audited == path)
            || self
                .audited
                .iter()
                .any(|&audited| is_usual_name(audited.port()) && is_local(canonical(audited)))
    }
}
