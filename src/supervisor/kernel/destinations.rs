//! Looks up the hosts that `dry-test.toml` names.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::path::PathBuf;

use super::host::Surroundings;
use crate::backend::linux::guard::{Destinations, NetworkHost};
use crate::config::paths::real;
use crate::config::ports::is_localhost;
use crate::config::{Endpoint, Granted};
use crate::model::Actor;

impl Surroundings<'_> {
    pub(super) fn destinations(&self, granted: &Granted) -> Destinations {
        let mut destinations = Destinations::default();
        (destinations.granted, destinations.granted_sockets) = self.look_up(&granted.connect);
        if self.session.is_none() {
            let audited: Vec<_> = self
                .run
                .config
                .sources
                .iter()
                .flat_map(|source| self.run.endpoints_of(source))
                .collect();
            let (addresses, sockets) = self.look_up(&audited);
            destinations.audited = addresses.into_iter().map(|(address, _)| address).collect();
            destinations.audited_sockets = sockets;
            destinations.note_running_servers();
        }
        destinations
    }

    fn look_up(&self, endpoints: &[Endpoint]) -> (Vec<(SocketAddr, String)>, Vec<PathBuf>) {
        let (mut addresses, mut sockets) = (Vec::new(), Vec::new());
        for endpoint in endpoints {
            match endpoint {
                Endpoint::Unix(path) => sockets.push(real(path)),
                Endpoint::Tcp { host, port } => {
                    let found = self.addresses_of(host);
                    let written = match host.contains(':') {
                        true => format!("[{host}]:{port}"),
                        false => format!("{host}:{port}"),
                    };
                    addresses
                        .extend(found.into_iter().map(|ip| ((ip, *port).into(), written.clone())));
                }
            }
        }
        (addresses, sockets)
    }

    /// The stub resolver then gives the name these addresses too.
    fn addresses_of(&self, host: &str) -> Vec<IpAddr> {
        if let Ok(address) = host.parse() {
            return vec![address];
        }
        // Whatever `/etc/hosts` says, since some clients do not ask.
        if is_localhost(host) {
            return vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        }
        let found = (host, 0).to_socket_addrs().into_iter().flatten();
        let found: Vec<_> = found.map(|address| address.ip()).collect();
        self.sinks.pin_host(host, found.clone());
        found
    }
}

impl NetworkHost for Surroundings<'_> {
    fn claims(&self, port: u16) -> bool {
        self.sinks.claims(port)
    }

    fn stubs_port(&self, port: u16) -> bool {
        self.sinks.names_port(port)
    }

    fn may_stub_local_port(&self, port: u16) -> bool {
        self.sinks.may_stub_local_port(port)
    }

    fn permits_requests(&self) -> bool {
        self.sinks.permits_requests()
    }

    fn host_name(&self, address: IpAddr) -> Option<String> {
        self.sinks.host_name(address)
    }

    fn answer_dns(&self, query: &[u8], by: &dyn Fn() -> Actor) -> Option<Vec<u8>> {
        self.sinks.answer_dns(query, by)
    }

    fn accept(&self, stream: TcpStream, destination: SocketAddr, by: Actor) {
        self.sinks.serve_tcp(stream, destination, by);
    }
}
