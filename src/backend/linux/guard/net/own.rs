//! Tells the test's own servers from strangers, also before they listen and after they have closed.
//!
//! A test that waits for its server dials an address where nothing listens yet, just as leaking code
//! does on a machine without the real server. Both are refused and recorded. The record is withdrawn
//! if the test then binds that address.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use super::address::{UnixName, any_like, canonical, other_loopback};
use super::listeners::listener_at;
use super::relay;
use super::socket::{Socket, Transport, local_address};
use crate::backend::linux::guard::Guard;
use crate::model::{Action, Actor, Attempt};
use crate::sys::{self, Reply};

type Port = (Transport, u16);

#[derive(Default)]
pub(super) struct Own {
    /// The inodes of its TCP listeners and UDP sockets.
    sockets: HashSet<u64>,
    /// The devices that its listeners are bound to. The kernel finds those only when asked by device.
    devices: HashSet<u32>,
    /// Every address that it has bound, whether or not it still holds it.
    ports: HashMap<Port, HashSet<IpAddr>>,
    pub names: HashSet<UnixName>,
    /// Recorded attempts that a later `bind` would explain.
    awaited_ports: HashMap<Port, HashMap<IpAddr, Action>>,
    awaited_names: HashMap<UnixName, HashSet<Action>>,
}

/// Who would get what is sent to a local address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Peer {
    Own,
    Stranger,
    Nobody,
}

/// Whether a client that dials `dialled` can mean the server at `bound`. `localhost` is two addresses.
fn leads_to(dialled: IpAddr, bound: IpAddr) -> bool {
    bound.is_unspecified() || bound == dialled || other_loopback(dialled) == Some(bound)
}

impl Own {
    pub fn has_sockets(&self) -> bool {
        !self.sockets.is_empty()
    }

    pub fn has_bound(&self, transport: Transport, destination: SocketAddr) -> bool {
        let bound = self.ports.get(&(transport, destination.port()));
        bound.is_some_and(|bound| bound.iter().any(|&ip| leads_to(destination.ip(), ip)))
    }

    /// For a canonical address of this machine.
    pub fn peer_at(&self, transport: Transport, destination: SocketAddr) -> io::Result<Peer> {
        let mut peer = Peer::Nobody;
        for &device in [0].iter().chain(&self.devices) {
            match listener_at(transport, destination, device)? {
                Some(inode) if self.sockets.contains(&inode) => return Ok(Peer::Own),
                Some(_) => peer = Peer::Stranger,
                None => {}
            }
        }
        Ok(peer)
    }
}

impl Guard<'_> {
    pub(super) fn bind_internet(
        &mut self,
        socket: Socket,
        address: SocketAddr,
    ) -> io::Result<Reply> {
        let transport = socket.transport;
        if matches!(transport, Transport::Local | Transport::Other) {
            return Ok(Reply::Continue);
        }
        if transport != Transport::Tcp {
            self.network.own.sockets.insert(socket.inode);
        }
        if address.port() != 0 {
            self.network.held.release_closed(Some(address.port()), self.family.ancestor);
            // Where a stranger listens the call will fail, and the address is not the test's.
            if self.network.own.peer_at(transport, canonical(address))? != Peer::Stranger {
                self.note_bound(transport, address);
            }
            return Ok(Reply::Continue);
        }
        // The seal leaves random ports open, and need not know them. A link-local address cannot be
        // bound from here, since its scope was not read.
        let is_scoped = matches!(address.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local());
        let is_wanted = !self.policy.is_sealed() && !is_scoped;
        let Some(copy) = is_wanted.then(|| self.borrow(socket)).flatten() else {
            return Ok(Reply::Continue);
        };
        // Only by making the call can the supervisor learn which port the kernel chose.
        let bound = rustix::net::bind(&copy, &address);
        if bound.is_ok() {
            self.note_bound(transport, local_address(&copy)?);
        }
        Ok(relay(bound.map(|()| 0)))
    }

    pub(super) fn listen(&mut self, socket: Socket) -> io::Result<Reply> {
        if socket.transport == Transport::Tcp {
            if let Some(copy) = self.borrow(socket) {
                self.network.own.devices.extend(sys::bound_device(copy.as_fd())?);
                self.bind_as_the_kernel_would(socket.transport, &copy)?;
            }
            self.network.own.sockets.insert(socket.inode);
            self.network.held.release(socket.inode);
        }
        Ok(Reply::Continue)
    }

    /// A UDP socket that is about to send gets a port, to which the test's own server may reply.
    pub(super) fn adopt_sender(&mut self, socket: Socket) -> io::Result<()> {
        if !self.policy.is_sealed()
            && self.network.own.sockets.insert(socket.inode)
            && let Some(copy) = self.borrow(socket)
        {
            self.bind_as_the_kernel_would(socket.transport, &copy)?;
        }
        Ok(())
    }

    fn bind_as_the_kernel_would(&mut self, transport: Transport, copy: &OwnedFd) -> io::Result<()> {
        let own = local_address(copy)?;
        if own.port() == 0 && rustix::net::bind(copy, &any_like(own)).is_ok() {
            self.note_bound(transport, local_address(copy)?);
        }
        Ok(())
    }

    fn note_bound(&mut self, transport: Transport, address: SocketAddr) {
        let (port, bound) = ((transport, address.port()), address.ip().to_canonical());
        self.network.own.ports.entry(port).or_default().insert(bound);
        self.withdraw_attempts(port, |dialled| leads_to(dialled, bound));
        if transport == Transport::Udp {
            self.free_trapped(address.port());
        }
    }

    pub(super) fn note_bound_name(&mut self, name: UnixName) {
        for action in self.network.own.awaited_names.remove(&name).into_iter().flatten() {
            self.launch.ledger.withdraw(&action);
        }
        self.network.own.names.insert(name);
    }

    pub(super) fn withdraw_attempts(&mut self, port: Port, is_explained: impl Fn(IpAddr) -> bool) {
        if let Some(awaited) = self.network.own.awaited_ports.get_mut(&port) {
            for (_, action) in awaited.extract_if(|&dialled, _| is_explained(dialled)) {
                self.launch.ledger.withdraw(&action);
            }
        }
    }

    /// Records an attempt on a canonical address, until the test binds it.
    pub(super) fn record_unless_awaited(
        &mut self,
        by: Actor,
        (transport, destination): (Transport, SocketAddr),
        fails: bool,
    ) {
        let shown = self.show_destination(destination);
        let (attempt, target) = match transport {
            Transport::Tcp | Transport::Other => (Attempt::Connect, shown),
            _ => (Attempt::Send, format!("UDP to {shown}")),
        };
        if super::address::is_local(destination) {
            let awaited = &mut self.network.own.awaited_ports;
            let action = Action::Blocked { attempt, target: target.clone() };
            awaited
                .entry((transport, destination.port()))
                .or_default()
                .insert(destination.ip(), action);
        }
        self.record_by(by, attempt, target, fails);
    }

    /// Records an attempt on a Unix socket, until the test binds it.
    pub(super) fn record_name_unless_awaited(
        &mut self,
        thread: i32,
        name: UnixName,
        (attempt, target): (Attempt, String),
        fails: bool,
    ) {
        let action = Action::Blocked { attempt, target: target.clone() };
        self.network.own.awaited_names.entry(name).or_default().insert(action);
        self.record(thread, attempt, target, fails);
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};

    use super::*;

    #[test]
    fn a_socket_on_every_ipv4_address_receives_nothing_sent_by_ipv6() {
        let (socket, mut own) = (UdpSocket::bind("0.0.0.0:0").unwrap(), Own::default());
        let port = socket.local_addr().unwrap().port();
        own.sockets.insert(rustix::fs::fstat(&socket).unwrap().st_ino);
        let is_own =
            |ip: IpAddr, port| own.peer_at(Transport::Udp, (ip, port).into()).unwrap() == Peer::Own;
        assert!(is_own(Ipv4Addr::LOCALHOST.into(), port));
        assert!(!is_own(Ipv6Addr::LOCALHOST.into(), port));
        assert!(!is_own(Ipv4Addr::LOCALHOST.into(), port ^ 1));
    }
}
