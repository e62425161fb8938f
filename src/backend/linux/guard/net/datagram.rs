//! Sending UDP, and with it name lookups.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::net::SendFlags;

use super::address::{Address, Buffer, canonical, is_local};
use super::message::{MOST_PARTS, Message};
use super::own::Peer;
use super::relay;
use super::socket::{Socket, Transport};
use super::stream::Decision;
use super::traps::LARGEST_DATAGRAM;
use crate::backend::linux::guard::Guard;
use crate::config::DNS_PORT;
use crate::config::ports::{is_dead_port, is_server_port};
use crate::model::{Actor, Attempt};
use crate::sys::procfs::shares_namespace;
use crate::sys::{Memory, Notification, Reply};

/// `struct mmsghdr`: a `msghdr`, then the length that was sent.
const MULTI_HEADER_SIZE: u64 = 64;
const HEADER_SIZE: u64 = 56;

impl Guard<'_> {
    /// Adopts the socket, and says whether the kernel may deliver to this canonical address, which no
    /// grant opens.
    fn may_send_to(&mut self, socket: Socket, destination: SocketAddr) -> io::Result<bool> {
        self.adopt_sender(socket)?;
        let (port, transport) = (destination.port(), socket.transport);
        if !is_local(destination) {
            return Ok(false);
        }
        self.network.held.release_closed(Some(port), self.family.ancestor);
        if self.policy.is_sealed() {
            let is_open = port != DNS_PORT && !is_server_port(port);
            if is_open
                || (destination.ip().is_loopback() && !shares_namespace(socket.thread, "net"))
            {
                return Ok(true);
            }
        }
        let own = &self.network.own;
        let is_harmless = port != DNS_PORT && self.is_harmless(transport, destination);
        if transport == Transport::Other || !(is_harmless || own.has_bound(transport, destination))
        {
            return Ok(false);
        }
        Ok(match own.peer_at(transport, destination)? {
            Peer::Own => true,
            Peer::Nobody => is_harmless,
            Peer::Stranger => false,
        })
    }

    /// Whether the test can only have meant itself, or nobody, by this local address.
    fn is_harmless(&self, transport: Transport, destination: SocketAddr) -> bool {
        is_dead_port(destination.port()) || self.network.own.has_bound(transport, destination)
    }

    /// For a datagram that was not delivered.
    pub(super) fn record_datagram(&mut self, by: Actor, transport: Transport, to: SocketAddr) {
        if !(self.is_harmless(transport, to) && is_local(to)) {
            self.record_unless_awaited(by, (transport, to), !self.policy.is_sealed());
        }
    }

    /// The caller's socket, if it can be led to a trap.
    fn borrow_for_trap(&self, socket: Socket) -> Option<OwnedFd> {
        let can_reach =
            socket.transport == Transport::Udp && shares_namespace(socket.thread, "net");
        can_reach.then(|| self.borrow(socket)).flatten()
    }

    pub(super) fn connect_datagram(
        &mut self,
        socket: Socket,
        written: SocketAddr,
    ) -> io::Result<Reply> {
        let destination = canonical(written);
        if self.is_granted(destination) {
            self.note_grant_use_once_sent(socket, destination);
            return Ok(Reply::Continue);
        }
        if self.may_send_to(socket, destination)? {
            return Ok(Reply::Continue);
        }
        let Some(copy) = self.borrow_for_trap(socket) else {
            self.record_datagram(self.family.actor(socket.thread), socket.transport, destination);
            return Ok(Reply::Fail(libc::ECONNREFUSED));
        };
        let trap = self.trap_for(socket, &copy, written)?;
        Ok(relay(rustix::net::connect(&copy, &trap).map(|()| 0)))
    }

    pub(super) fn send_to(&mut self, message: Message) -> io::Result<Reply> {
        let Message { thread, fd, parts, flags, address } = message;
        if address.address == 0 || address.length as u32 == 0 {
            return Ok(Reply::Continue);
        }
        let destination = match Address::read(thread, address)? {
            Address::Internet(destination) | Address::Unspecified(Some(destination)) => destination,
            Address::Unix(name) => return self.reach_unix(thread, name, Attempt::Send),
            Address::Unspecified(None) | Address::Other => return Ok(Reply::Continue),
        };
        let socket = Socket::of(thread, fd)?;
        match socket.transport {
            // TCP Fast Open: a connect and a send in one call.
            Transport::Tcp if flags & libc::MSG_FASTOPEN != 0 => {
                let destination = canonical(destination);
                let decision = self.decide_tcp(thread, destination)?.unwrap_or(Decision::Sink);
                Ok(self.carry_out(decision, socket, destination))
            }
            // Otherwise TCP ignores the address.
            Transport::Tcp | Transport::Local => Ok(Reply::Continue),
            _ => self.send_datagram(socket, &parts, destination),
        }
    }

    fn send_datagram(
        &mut self,
        socket: Socket,
        parts: &[Buffer],
        written: SocketAddr,
    ) -> io::Result<Reply> {
        let destination = canonical(written);
        if self.is_granted(destination) {
            self.note_grant_use(destination);
            return Ok(Reply::Continue);
        }
        if self.may_send_to(socket, destination)? {
            return Ok(Reply::Continue);
        }
        let mut datagram = Vec::new();
        for part in parts {
            let length = (part.length as usize).min(LARGEST_DATAGRAM - datagram.len());
            datagram.extend(Memory(socket.thread).read(part.address, length)?);
        }
        if destination.port() == DNS_PORT
            && let Some(copy) = self.borrow_for_trap(socket)
        {
            let trap = self.trap_for(socket, &copy, written)?;
            let sent = rustix::net::sendto(&copy, &datagram, SendFlags::DONTWAIT, &trap);
            self.drain_traps();
            return Ok(relay(sent));
        }
        self.record_datagram(self.family.actor(socket.thread), socket.transport, destination);
        Ok(match is_local(destination) {
            // As if nobody listened, so that a test that waits for its own server goes on.
            true => Reply::Return(datagram.len() as i64),
            false => Reply::Fail(libc::EPERM),
        })
    }

    /// Answers `sendmmsg` and `sendmsg`.
    pub(super) fn send_messages(&mut self, call: &Notification, flags: i32) -> io::Result<Reply> {
        let count = (call.number == libc::SYS_sendmmsg).then_some(call.args[2] as u32);
        for index in 0..u64::from(count.unwrap_or(1)).min(MOST_PARTS) {
            let at = call.args[1] + index * MULTI_HEADER_SIZE;
            let Some(message) = Message::read(call, at, flags)? else { continue };
            return match self.send_to(message)? {
                Reply::Continue => continue,
                Reply::Return(length) if count.is_some() && index == 0 => {
                    Memory(call.thread).write(at + HEADER_SIZE, &(length as u32).to_ne_bytes())?;
                    Ok(Reply::Return(1))
                }
                Reply::Return(_) if count.is_some() => Ok(Reply::Fail(libc::EPERM)),
                other => Ok(other),
            };
        }
        Ok(Reply::Continue)
    }
}
