//! Looks up the hosts that `dry-test.toml` names.

use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::path::PathBuf;

use super::host::Surroundings;
use crate::effect::Actor;
use crate::guard::{Destinations, NetworkHost};
use crate::policy::paths::real;
use crate::policy::{Endpoint, Granted};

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
        }
        destinations
    }

    /// The stub resolver then gives these names their real addresses.
    fn look_up(&self, endpoints: &[Endpoint]) -> (Vec<(SocketAddr, String)>, Vec<PathBuf>) {
        let (mut addresses, mut sockets) = (Vec::new(), Vec::new());
        for endpoint in endpoints {
            match endpoint {
                Endpoint::Unix(path) => sockets.push(real(path)),
                Endpoint::Tcp { host, port } => {
                    let found: Vec<_> =
                        (host.as_str(), *port).to_socket_addrs().into_iter().flatten().collect();
                    if host.parse::<IpAddr>().is_err()
                        && !found.iter().any(|address| address.ip().is_loopback())
                    {
                        self.sinks.pin_host(host, found.iter().map(SocketAddr::ip).collect());
                    }
                    let written = match host.contains(':') {
                        true => format!("[{host}]:{port}"),
                        false => format!("{host}:{port}"),
                    };
                    addresses.extend(found.into_iter().map(|address| (address, written.clone())));
                }
            }
        }
        (addresses, sockets)
    }
}

impl NetworkHost for Surroundings<'_> {
    fn claims(&self, port: u16) -> bool {
        self.sinks.claims(port)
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
