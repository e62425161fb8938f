//! Looks up the hosts that `dry-test.toml` names.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::path::PathBuf;

use super::guard::{Destinations, NetworkHost};
use crate::backend::interface::{Enclosure, Launch};
use crate::config::Endpoint;
use crate::config::paths::real;
use crate::config::ports::is_localhost;
use crate::model::Actor;
use crate::protocols::Sinks;

pub(super) fn destinations(launch: &Launch) -> Destinations {
    let mut destinations = Destinations::default();
    (destinations.granted, destinations.granted_sockets) =
        look_up(&launch.granted.connect, launch.sinks);
    if let Enclosure::Seal { audited_servers, .. } = &launch.enclosure {
        let (addresses, sockets) = look_up(audited_servers, launch.sinks);
        destinations.audited = addresses.into_iter().map(|(address, _)| address).collect();
        destinations.audited_sockets = sockets;
        destinations.note_running_servers();
    }
    destinations
}

fn look_up(endpoints: &[Endpoint], sinks: &Sinks) -> (Vec<(SocketAddr, String)>, Vec<PathBuf>) {
    let (mut addresses, mut sockets) = (Vec::new(), Vec::new());
    for endpoint in endpoints {
        match endpoint {
            Endpoint::Unix(path) => sockets.push(real(path)),
            Endpoint::Tcp { host, port } => {
                let found = addresses_of(host, sinks);
                let written = match host.contains(':') {
                    true => format!("[{host}]:{port}"),
                    false => format!("{host}:{port}"),
                };
                addresses.extend(found.into_iter().map(|ip| ((ip, *port).into(), written.clone())));
            }
        }
    }
    (addresses, sockets)
}

/// The stub resolver then gives the name these addresses too.
fn addresses_of(host: &str, sinks: &Sinks) -> Vec<IpAddr> {
    if let Ok(address) = host.parse() {
        return vec![address];
    }
    // Whatever `/etc/hosts` says, since some clients do not ask.
    if is_localhost(host) {
        return vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    }
    let found = (host, 0).to_socket_addrs().into_iter().flatten();
    let found: Vec<_> = found.map(|address| address.ip()).collect();
    sinks.pin_host(host, found.clone());
    found
}

impl NetworkHost for Launch<'_> {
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
