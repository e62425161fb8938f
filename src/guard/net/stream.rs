//! TCP connections: let through, refused, or led to a sink.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt;

use super::address::{canonical, is_local};
use super::listeners::listener_at;
use crate::effect::Attempt;
use crate::guard::Guard;
use crate::policy::{DNS_PORT, is_database_port};
use crate::sys::Reply;

/// The loopback listeners that redirected connections arrive at. One serves many tests in turn.
#[derive(Default)]
pub(crate) struct Redirector {
    v4: Option<(TcpListener, SocketAddr)>,
    v6: Option<(TcpListener, SocketAddr)>,
    own_network: Option<u64>,
}

impl Redirector {
    /// A socket made here is of no use in another network namespace.
    pub(super) fn shares_network_with(&mut self, thread: i32) -> bool {
        let network = |process: &str| {
            rustix::fs::stat(format!("/proc/{process}/ns/net")).map_or(0, |status| status.st_ino)
        };
        *self.own_network.get_or_insert_with(|| network("self")) == network(&thread.to_string())
    }

    /// A local address that no other program can take.
    pub fn address(&mut self) -> io::Result<SocketAddr> {
        self.listener(Ipv4Addr::LOCALHOST.into()).map(|&(_, address)| address)
    }

    fn listener(&mut self, ip: IpAddr) -> io::Result<&(TcpListener, SocketAddr)> {
        let slot = if ip.is_ipv4() { &mut self.v4 } else { &mut self.v6 };
        Ok(match slot {
            Some(listener) => listener,
            None => {
                let listener = TcpListener::bind((ip, 0))?;
                sockopt::set_socket_timeout(
                    &listener,
                    sockopt::Timeout::Recv,
                    Some(Duration::from_secs(5)),
                )?;
                let address = listener.local_addr()?;
                slot.insert((listener, address))
            }
        })
    }

    /// Connects `client`, and returns the other end.
    fn connect(&mut self, client: &OwnedFd) -> io::Result<TcpStream> {
        let (ip, dialled) = loopback_for(client)?;
        let (listener, bound) = self.listener(ip)?;
        let address = SocketAddr::new(dialled, bound.port());
        let connect = || match rustix::net::connect(client, &address) {
            Ok(()) | Err(Errno::INPROGRESS | Errno::ALREADY | Errno::ISCONN | Errno::INTR) => {
                Ok(())
            }
            Err(error) => Err(error),
        };
        connect()?;
        let source = SocketAddr::try_from(rustix::net::getsockname(client)?)?;
        loop {
            let (stream, peer) = listener.accept()?;
            if peer.port() == source.port() {
                // A non-blocking socket counts as connected only after it has asked again.
                connect()?;
                stream.set_read_timeout(None)?;
                return Ok(stream);
            }
        }
    }
}

/// A loopback address that this socket can reach: as the other end binds it, and as it is dialled.
pub(super) fn loopback_for(socket: &OwnedFd) -> io::Result<(IpAddr, IpAddr)> {
    let v4 = Ipv4Addr::LOCALHOST;
    Ok(match SocketAddr::try_from(rustix::net::getsockname(socket)?)?.ip() {
        IpAddr::V4(_) => (v4.into(), v4.into()),
        // IPv4 inside IPv6 works even where `::1` is switched off.
        IpAddr::V6(own)
            if (own.is_unspecified() || own.to_ipv4_mapped().is_some())
                && !sockopt::ipv6_v6only(socket)? =>
        {
            (v4.into(), v4.to_ipv6_mapped().into())
        }
        IpAddr::V6(_) => (Ipv6Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()),
    })
}

/// What is at a destination.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Peer {
    OwnServer,
    LocalServer,
    ClosedPort,
    OtherMachine,
}

#[derive(Debug, PartialEq, Eq)]
enum Route {
    Through,
    Sink,
    /// As if nothing listened, which is so.
    Closed,
    Refuse {
        fails: bool,
    },
}

fn guarded_route(peer: Peer, port: u16, is_claimed: bool) -> Route {
    match peer {
        Peer::OwnServer => Route::Through,
        _ if is_claimed || port == DNS_PORT => Route::Sink,
        _ if is_database_port(port) => Route::Refuse { fails: true },
        Peer::ClosedPort => Route::Closed,
        Peer::LocalServer | Peer::OtherMachine => Route::Sink,
    }
}

/// Under the seal the sinks claim the mail ports alone.
fn sealed_route(peer: Peer, port: u16, is_mail: bool, is_audited: bool) -> Route {
    match peer {
        Peer::OwnServer => Route::Through,
        _ if is_mail || is_audited => Route::Refuse { fails: true },
        Peer::LocalServer | Peer::ClosedPort if port != DNS_PORT => Route::Through,
        _ => Route::Refuse { fails: false },
    }
}

impl Guard<'_> {
    pub(super) fn connect_stream(
        &mut self,
        thread: i32,
        inode: u64,
        destination: SocketAddr,
    ) -> io::Result<Reply> {
        let destination = canonical(destination);
        let route = self.route(destination)?;
        // A refused socket may be tried again, so its copy stays.
        let client = matches!(route, Route::Through | Route::Sink)
            .then(|| self.network.held.take(inode))
            .flatten();
        Ok(match (route, client) {
            (Route::Through, _) => Reply::Continue,
            // Not left to the kernel: a firewall may forward a port on which nothing listens.
            (Route::Closed, _) => Reply::Fail(libc::ECONNREFUSED),
            (Route::Sink, Some(client)) => {
                let stream = self.network.redirector.connect(&client)?;
                self.host.accept(stream, destination, self.family.actor(thread));
                Reply::Return(0)
            }
            (route, _) => {
                self.record(
                    thread,
                    Attempt::Connect,
                    self.show_destination(destination),
                    route != Route::Refuse { fails: false },
                );
                Reply::Fail(libc::ECONNREFUSED)
            }
        })
    }

    fn route(&mut self, destination: SocketAddr) -> io::Result<Route> {
        let destinations = &self.rules.destinations;
        if self.use_grant(destination) {
            return Ok(Route::Through);
        }
        let (port, is_claimed) = (destination.port(), self.host.claims(destination.port()));
        // The sinks take such a port from anyone but the test itself.
        let is_settled = is_claimed && self.network.servers.is_empty();
        let peer = match (!is_settled && is_local(destination))
            .then(|| listener_at(destination))
            .transpose()?
        {
            Some(Some(inode)) if self.network.servers.contains(&inode) => Peer::OwnServer,
            Some(Some(_)) => Peer::LocalServer,
            Some(None) => Peer::ClosedPort,
            None => Peer::OtherMachine,
        };
        Ok(match self.rules.is_sealed() {
            true => sealed_route(peer, port, is_claimed, destinations.is_audited(destination)),
            false => guarded_route(peer, port, is_claimed),
        })
    }
}
