//! TCP connections: let through, refused, or led to a sink.

use std::io;
use std::net::SocketAddr;

use super::address::{canonical, is_local, other_loopback};
use super::own::Peer;
use super::socket::{Socket, Transport};
use crate::backend::linux::guard::Guard;
use crate::config::ports::is_dead_port;
use crate::config::{DNS_PORT, is_database_port};
use crate::sys::{Notification, Reply};

#[derive(Clone, Copy)]
pub(super) enum Route {
    Through,
    Sink,
    /// As if nothing listened, and without a record.
    Closed,
    Refuse {
        fails: bool,
    },
}

/// The same port at the other address of `localhost`, which clients try in turn.
fn twin_of(destination: SocketAddr) -> Option<SocketAddr> {
    other_loopback(destination.ip()).map(|ip| SocketAddr::new(ip, destination.port()))
}

impl Guard<'_> {
    /// `None` if the call will be answered later.
    pub(super) fn connect_stream(
        &mut self,
        call: &Notification,
        socket: Socket,
        written: SocketAddr,
    ) -> io::Result<Option<Reply>> {
        let destination = canonical(written);
        match self.route(socket.thread, destination)? {
            Some(route) => Ok(Some(self.follow(route, socket, destination))),
            None => self.keep_waiting(call, socket, destination).map(|()| None),
        }
    }

    /// For a canonical address. `None` if the test may be about to serve there.
    pub(super) fn route(
        &mut self,
        thread: i32,
        destination: SocketAddr,
    ) -> io::Result<Option<Route>> {
        if self.is_granted(destination) {
            self.note_grant_use(destination);
            let twin = other_loopback(destination.ip());
            self.withdraw_attempts((Transport::Tcp, destination.port()), |ip| Some(ip) == twin);
            Ok(Some(Route::Through))
        } else if self.policy.is_sealed() {
            self.sealed_route(thread, destination).map(Some)
        } else {
            self.guarded_route(destination)
        }
    }

    pub(super) fn follow(
        &mut self,
        route: Route,
        socket: Socket,
        destination: SocketAddr,
    ) -> Reply {
        let reply = match route {
            Route::Through => Reply::Continue,
            // Not left to the kernel: a firewall may forward a port on which nothing listens.
            Route::Closed => Reply::Fail(libc::ECONNREFUSED),
            Route::Sink => self.lead_to_sink(socket, destination),
            Route::Refuse { fails } => self.refuse_stream(socket, destination, fails),
        };
        // A copy would keep a refused socket in its epoll sets. Few clients try one a second time.
        self.network.held.release(socket.inode);
        reply
    }

    fn lead_to_sink(&mut self, socket: Socket, destination: SocketAddr) -> Reply {
        let client = self.shares_network(socket.thread).then(|| self.borrow(socket)).flatten();
        match client.map(|client| self.network.redirector.connect(&client)) {
            Some(Ok(stream)) => {
                self.host.accept(stream, destination, self.family.actor(socket.thread));
                Reply::Return(0)
            }
            Some(Err(error)) if error.raw_os_error() == Some(libc::EISCONN) => {
                Reply::Fail(libc::EISCONN)
            }
            _ => self.refuse_stream(socket, destination, true),
        }
    }

    fn refuse_stream(&mut self, socket: Socket, destination: SocketAddr, fails: bool) -> Reply {
        let by = self.family.actor(socket.thread);
        self.record_unless_awaited(by, (Transport::Tcp, destination), fails);
        Reply::Fail(libc::ECONNREFUSED)
    }

    /// The route to a local address, if a server of the test's own is meant.
    fn own_route(&self, destination: SocketAddr) -> io::Result<Option<Route>> {
        let own = &self.network.own;
        let is_own = |address| own.peer_at(Transport::Tcp, address).map(|peer| peer == Peer::Own);
        Ok(if !own.has_sockets() {
            None
        } else if is_own(destination)? {
            Some(Route::Through)
        } else {
            twin_of(destination).map_or(Ok(false), is_own)?.then_some(Route::Closed)
        })
    }

    pub(super) fn guarded_route(&self, destination: SocketAddr) -> io::Result<Option<Route>> {
        let (port, is_local) = (destination.port(), is_local(destination));
        if is_local && let Some(route) = self.own_route(destination)? {
            return Ok(Some(route));
        }
        let refuse = Route::Refuse { fails: true };
        Ok(Some(if port == DNS_PORT || self.host.claims(port) {
            Route::Sink
        } else if !is_local {
            if is_database_port(port) && !self.host.stubs_port(port) { refuse } else { Route::Sink }
        } else if is_dead_port(port) || self.network.own.has_bound(Transport::Tcp, destination) {
            Route::Closed
        } else if is_database_port(port)
            || twin_of(destination).is_some_and(|twin| self.is_granted(twin))
        {
            refuse
        } else if self.host.may_stub_local_port(port) || self.ledger.is_capturing() {
            return Ok(self.network.undecided.decided.get(&port).copied());
        } else if self.may_show_request(destination)? {
            Route::Sink
        } else {
            // Not a sink, which would tell a test that waits for its own server that it is up.
            refuse
        }))
    }

    /// Where a stranger listens the test cannot be waiting for its own server, so a sink may show
    /// what it wanted. The test must then fail as it would if refused. So no rule may be able to
    /// match, as one for another host would if the stranger is a proxy.
    fn may_show_request(&self, destination: SocketAddr) -> io::Result<bool> {
        Ok(!self.host.permits_requests()
            && self.network.own.peer_at(Transport::Tcp, destination)? == Peer::Stranger)
    }

    fn sealed_route(&mut self, thread: i32, destination: SocketAddr) -> io::Result<Route> {
        let (port, destinations) = (destination.port(), &self.policy.destinations);
        // Under the seal the sinks claim the mail ports alone.
        let fails = self.host.claims(port) || destinations.is_audited(destination);
        if !is_local(destination) {
            return Ok(Route::Refuse { fails });
        }
        let is_open = !fails && port != DNS_PORT && !destinations.is_known_server(port);
        if is_open || (destination.ip().is_loopback() && !self.shares_network(thread)) {
            return Ok(Route::Through);
        }
        if let Some(route) = self.own_route(destination)? {
            return Ok(route);
        }
        let own = &self.network.own;
        let is_vacant = own.has_bound(Transport::Tcp, destination)
            && own.peer_at(Transport::Tcp, destination)? == Peer::Nobody;
        Ok(if is_vacant { Route::Closed } else { Route::Refuse { fails } })
    }
}
