//! Answers the socket calls.
//!
//! A trapped `connect` cannot be given another address, and swapping the descriptor would lose its
//! options and epoll registrations. So the supervisor makes each socket itself, keeps a copy, and
//! connects that copy to a sink.

mod address;
mod datagram;
mod held;
mod listeners;
mod stream;
mod unix;

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::AsFd;

use address::Address;
pub(crate) use address::Destinations;
use held::{Held, Transport};
use rustix::event::{PollFd, PollFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
pub(crate) use stream::Redirector;

use super::Guard;
use super::calls::NetCall;
use crate::effect::{Actor, Attempt, GrantUse};
use crate::sys::{Notification, Reply};

/// What the guard needs from the sinks.
pub(crate) trait NetworkHost {
    /// Whether a sink takes this local port although nothing listens there.
    fn claims(&self, port: u16) -> bool;
    fn host_name(&self, address: IpAddr) -> Option<String>;
    fn answer_dns(&self, query: &[u8], by: &dyn Fn() -> Actor) -> Option<Vec<u8>>;
    fn accept(&self, stream: TcpStream, destination: SocketAddr, by: Actor);
}

pub(super) struct Network<'a> {
    redirector: &'a mut Redirector,
    held: Held,
    /// The inodes of the sockets that the test listens on.
    servers: HashSet<u64>,
    abstract_names: HashSet<Vec<u8>>,
    traps: Vec<datagram::Trap>,
}

impl<'a> Network<'a> {
    pub fn new(redirector: &'a mut Redirector) -> Self {
        let (held, servers, abstract_names, traps) = Default::default();
        Self { redirector, held, servers, abstract_names, traps }
    }

    pub fn watch<'b>(&'b self, watched: &mut Vec<PollFd<'b>>) {
        for trap in &self.traps {
            watched.push(PollFd::new(&trap.socket, PollFlags::IN));
        }
    }
}

impl Guard<'_> {
    pub(super) fn net_call(
        &mut self,
        notification: &Notification,
        call: NetCall,
    ) -> io::Result<Reply> {
        let thread = notification.thread;
        match call {
            NetCall::Socket { domain, kind, protocol } => {
                self.socket(notification, domain, kind, protocol)
            }
            NetCall::Bind { address } => match Address::read(thread, address)? {
                Address::Internet(address) => {
                    self.network.held.release_closed(Some(address.port()), self.family.ancestor);
                    Ok(Reply::Continue)
                }
                Address::Unix(name) => self.bind_unix(thread, name),
                Address::Unspecified(_) | Address::Other => Ok(Reply::Continue),
            },
            NetCall::Listen { fd } => {
                let inode = held::inode(thread, fd)?;
                self.network.held.take(inode);
                self.network.servers.insert(inode);
                Ok(Reply::Continue)
            }
            NetCall::Connect { fd, address } => match Address::read(thread, address)? {
                Address::Internet(destination) => {
                    let inode = held::inode(thread, fd)?;
                    match self.network.held.transport(inode) {
                        Some(Transport::Udp) => self.connect_datagram(thread, inode, destination),
                        _ => self.connect_stream(thread, inode, destination),
                    }
                }
                Address::Unix(name) => self.reach_unix(thread, name, Attempt::Connect),
                Address::Unspecified(_) | Address::Other => Ok(Reply::Continue),
            },
            NetCall::SendTo { fd, data, flags, address } => {
                self.send_to(thread, fd, &[data], flags, address)
            }
            NetCall::SendMessages { fd, headers, count, flags } => {
                self.send_messages(thread, fd, headers, count, flags)
            }
            NetCall::ReceiveFrom { fd, data, flags, address, address_length } => {
                self.receive_from(thread, fd, &[data], flags, address, address_length)
            }
            NetCall::ReceiveMessage { fd, header, flags } => {
                self.receive_message(thread, fd, header, flags)
            }
        }
    }

    fn socket(
        &mut self,
        call: &Notification,
        domain: i32,
        kind: i32,
        protocol: i32,
    ) -> io::Result<Reply> {
        let is_internet = domain == libc::AF_INET || domain == libc::AF_INET6;
        let (transport, socket_type) = match (kind & 0xf, protocol) {
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) if is_internet => {
                (Transport::Tcp, SocketType::STREAM)
            }
            (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) if is_internet => {
                (Transport::Udp, SocketType::DGRAM)
            }
            // Clients try it first, and fall back to TCP.
            (_, libc::IPPROTO_MPTCP) => return Ok(Reply::Fail(libc::EPROTONOSUPPORT)),
            _ => {
                let what = format!(
                    "a socket that is neither TCP nor UDP (family {domain}, type {}, protocol {protocol})",
                    kind & 0xf
                );
                return Ok(self.refuse(call.thread, Attempt::Use, what, libc::EPERM));
            }
        };
        let is_sealed = self.rules.is_sealed();
        // With two threads and no capabilities, a guarded test's process cannot leave the network.
        let mut shares_network = || {
            (!is_sealed && self.family.is_in_test_process(call.thread))
                || self.network.redirector.shares_network_with(call.thread)
        };
        // The seal redirects nothing but name lookups.
        if (is_sealed && transport == Transport::Tcp) || !shares_network() {
            return Ok(Reply::Continue);
        }
        let flags = SocketFlags::from_bits_retain((kind & libc::SOCK_NONBLOCK) as u32)
            | SocketFlags::CLOEXEC;
        let socket = match rustix::net::socket_with(
            AddressFamily::from_raw(domain as u16),
            socket_type,
            flags,
            None,
        ) {
            Err(rustix::io::Errno::AFNOSUPPORT) => return Ok(Reply::Fail(libc::EAFNOSUPPORT)),
            made => made?,
        };
        match self.listener.inject(call, socket.as_fd(), kind & libc::SOCK_CLOEXEC != 0) {
            Ok(number) => {
                self.network.held.keep(
                    socket,
                    transport,
                    (call.thread, number as i32),
                    self.family.ancestor,
                )?;
                Ok(Reply::Return(number))
            }
            Err(error) => Ok(Reply::Fail(error.raw_os_error().unwrap_or(libc::EMFILE))),
        }
    }

    /// Whether a grant opens this canonical address. If so, it counts as used.
    fn use_grant(&self, destination: SocketAddr) -> bool {
        let note =
            |written: &String| self.ledger.note_grant_use(GrantUse::Connect(written.clone()));
        self.rules.destinations.grants(destination).map(note).count() > 0
    }

    /// As `host:port`, with the name that the stub resolver gave this address to.
    fn show_destination(&self, destination: SocketAddr) -> String {
        self.host.host_name(destination.ip()).map_or_else(
            || destination.to_string(),
            |name| format!("{name}:{}", destination.port()),
        )
    }
}
