//! TCP connections: let through, refused, or led to a sink.

use std::io;
use std::net::SocketAddr;

use super::address::{canonical, is_local, other_loopback};
use super::own::Peer;
use super::socket::{Socket, Transport};
use crate::backend::linux::guard::Guard;
use crate::config::ports::is_dead_port;
use crate::config::{DNS_PORT, is_database_port};
use crate::sys::procfs::shares_namespace;
use crate::sys::{Notification, Reply};

/// What happens to an attempt to connect.
#[derive(Clone, Copy)]
pub(super) enum Decision {
    Allow,
    Sink,
    /// As if nothing listened, and without a record.
    Closed,
    Refuse {
        fails: bool,
    },
}

/// The same port at the other address of `localhost`, which clients try in turn.
fn other_localhost(destination: SocketAddr) -> Option<SocketAddr> {
    other_loopback(destination.ip()).map(|ip| SocketAddr::new(ip, destination.port()))
}

impl Guard<'_> {
    pub(super) fn connect_stream(
        &mut self,
        call: &Notification,
        socket: Socket,
        written: SocketAddr,
    ) -> io::Result<Reply> {
        let destination = canonical(written);
        match self.decide_tcp(socket.thread, destination)? {
            Some(decision) => Ok(self.carry_out(decision, socket, destination)),
            None => Ok(self.decide_later(*call, socket, destination)),
        }
    }

    /// For a canonical address. `None` if the test may be about to serve there.
    pub(super) fn decide_tcp(
        &mut self,
        thread: i32,
        destination: SocketAddr,
    ) -> io::Result<Option<Decision>> {
        // Before the grants, since a test that names a stand-in means that.
        if self.launch.sinks.has_database_at(destination) {
            let own = if is_local(destination) { self.decide_own(destination)? } else { None };
            Ok(own.or(Some(Decision::Sink)))
        } else if self.is_granted(destination) {
            self.note_grant_use(destination);
            let other = other_loopback(destination.ip());
            self.withdraw_attempts((Transport::Tcp, destination.port()), |ip| Some(ip) == other);
            Ok(Some(Decision::Allow))
        } else if self.policy.is_sealed() {
            self.decide_sealed(thread, destination).map(Some)
        } else {
            self.decide_guarded(destination)
        }
    }

    pub(super) fn carry_out(
        &mut self,
        decision: Decision,
        socket: Socket,
        destination: SocketAddr,
    ) -> Reply {
        let reply = match decision {
            Decision::Allow => Reply::Continue,
            // Not left to the kernel: a firewall may forward a port on which nothing listens.
            Decision::Closed => Reply::Fail(libc::ECONNREFUSED),
            Decision::Sink => self.lead_to_sink(socket, destination),
            Decision::Refuse { fails } => self.refuse_stream(socket, destination, fails),
        };
        // A copy would keep a refused socket in its epoll sets. Few clients try one a second time.
        self.network.held.release(socket.inode);
        reply
    }

    fn lead_to_sink(&mut self, socket: Socket, destination: SocketAddr) -> Reply {
        let client = shares_namespace(socket.thread, "net").then(|| self.borrow(socket)).flatten();
        match client.map(|client| self.network.redirector.connect(&client)) {
            Some(Ok(stream)) => {
                #[cfg(feature = "tls")]
                self.replace_built_in_root(socket.thread, destination.port());
                self.launch.sinks.serve_tcp(stream, destination, self.family.actor(socket.thread));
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

    /// For a local address. `None` unless a server of the test's own is meant.
    fn decide_own(&self, destination: SocketAddr) -> io::Result<Option<Decision>> {
        let own = &self.network.own;
        let is_own = |address| own.peer_at(Transport::Tcp, address).map(|peer| peer == Peer::Own);
        Ok(if !own.has_sockets() {
            None
        } else if is_own(destination)? {
            Some(Decision::Allow)
        } else {
            other_localhost(destination).map_or(Ok(false), is_own)?.then_some(Decision::Closed)
        })
    }

    pub(super) fn decide_guarded(&self, destination: SocketAddr) -> io::Result<Option<Decision>> {
        let (port, is_local) = (destination.port(), is_local(destination));
        if is_local && let Some(decision) = self.decide_own(destination)? {
            return Ok(Some(decision));
        }
        let refuse = Decision::Refuse { fails: true };
        Ok(Some(if port == DNS_PORT || self.launch.sinks.claims(port) {
            Decision::Sink
        } else if !is_local {
            if is_database_port(port) && !self.launch.sinks.names_port(port) {
                refuse
            } else {
                Decision::Sink
            }
        } else if is_dead_port(port) || self.network.own.has_bound(Transport::Tcp, destination) {
            Decision::Closed
        } else if is_database_port(port)
            || other_localhost(destination).is_some_and(|other| self.is_granted(other))
        {
            refuse
        } else if self.launch.sinks.may_stub_local_port(port) || self.launch.ledger.is_capturing() {
            return Ok(self.network.undecided.decided.get(&port).copied());
        } else if self.may_show_request(destination)? {
            Decision::Sink
        } else {
            // Not a sink, which would tell a test that waits for its own server that it is up.
            refuse
        }))
    }

    /// Where a stranger listens, the test cannot be waiting for its own server, so a sink may take
    /// the request in order to report it. That is done only if no rule can permit the request, since
    /// the test must fail: if the stranger is a proxy, a rule for another host would match.
    fn may_show_request(&self, destination: SocketAddr) -> io::Result<bool> {
        Ok(!self.launch.sinks.permits_requests()
            && self.network.own.peer_at(Transport::Tcp, destination)? == Peer::Stranger)
    }

    fn decide_sealed(&self, thread: i32, destination: SocketAddr) -> io::Result<Decision> {
        let (port, destinations) = (destination.port(), &self.policy.destinations);
        // Under the seal the sinks claim the mail ports alone.
        let fails = self.launch.sinks.claims(port) || destinations.is_audited(destination);
        if !is_local(destination) {
            return Ok(Decision::Refuse { fails });
        }
        let is_open = !fails && port != DNS_PORT && !destinations.is_known_server(port);
        if is_open || (destination.ip().is_loopback() && !shares_namespace(thread, "net")) {
            return Ok(Decision::Allow);
        }
        if let Some(decision) = self.decide_own(destination)? {
            return Ok(decision);
        }
        let own = &self.network.own;
        let is_vacant = own.has_bound(Transport::Tcp, destination)
            && own.peer_at(Transport::Tcp, destination)? == Peer::Nobody;
        Ok(if is_vacant { Decision::Closed } else { Decision::Refuse { fails } })
    }
}
