//! Sets a job's guard up.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::guard::{Destinations, Guard, Policy, Redirector, Scope};
use crate::backend::interface::{Enclosure, Launch};
use crate::config::Endpoint;
use crate::config::paths::real;
use crate::config::ports::is_localhost;
use crate::protocols::Sinks;
use crate::sys::Listener;

/// The guard of a job whose processes descend from `ancestor`.
pub(super) fn guard_for<'a>(
    launch: &'a Launch,
    listener: &'a Listener,
    redirector: &'a mut Redirector,
    ancestor: i32,
) -> Guard<'a> {
    let (scope, touches) = match &launch.enclosure {
        Enclosure::Seal { audited_files, touches, .. } => {
            (Scope::Sealed { audited: audited_files.clone() }, touches.clone())
        }
        Enclosure::Area { area, allow_write, touches, .. } => (
            Scope::Guarded { folders: area.folders.clone(), allow_write: allow_write.clone() },
            touches.clone(),
        ),
    };
    let policy = Policy {
        places: launch.site.places.clone(),
        tooling: launch.site.tooling.clone(),
        granted: launch.granted.clone(),
        destinations: destinations(launch),
        run_folder: launch.site.folder.path.clone(),
        snapshots: launch.site.folder.snapshots(),
        scope,
    };
    Guard::new(listener, redirector, ancestor, policy, launch, touches)
}

/// Looks up the hosts that `dry-test.toml` names.
fn destinations(launch: &Launch) -> Destinations {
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
