//! Looks up the hosts that `dry-test.toml` names.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::host::Surroundings;
use crate::guard::Destinations;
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
            (destinations.audited, destinations.audited_sockets) = self.look_up(&audited);
        }
        destinations
    }

    /// The stub resolver then gives these names their real addresses.
    fn look_up(&self, endpoints: &[Endpoint]) -> (Vec<SocketAddr>, Vec<PathBuf>) {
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
                    addresses.extend(found);
                }
            }
        }
        (addresses, sockets)
    }
}
