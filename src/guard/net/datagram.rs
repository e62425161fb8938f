//! UDP, and with it name lookups.
//!
//! Connecting a UDP socket sends nothing, and later sends carry no address to judge. So the socket
//! is connected to a trap on loopback instead, and what arrives there is answered or recorded.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use super::address::{Address, canonical, encode, is_local};
use super::held::{self, Transport};
use super::stream::loopback_for;
use crate::effect::{Actor, Attempt};
use crate::guard::Guard;
use crate::guard::calls::Buffer;
use crate::policy::DNS_PORT;
use crate::sys::{Memory, Reply};

const MOST_TRAPS: usize = 256;
const LARGEST_DATAGRAM: usize = 65_536;
const MOST_PARTS: u64 = 1024;
/// `struct mmsghdr`: a `msghdr`, then the length that was sent.
const MULTI_HEADER_SIZE: u64 = 64;
const HEADER_SIZE: u64 = 56;

pub(super) struct Trap {
    pub socket: UdpSocket,
    /// As the client wrote it, since it compares that with where the reply comes from.
    destination: SocketAddr,
    by: Actor,
}

/// The parts of a `msghdr`.
struct Header {
    address: Buffer,
    parts: u64,
    part_count: u64,
}

impl Header {
    fn read(thread: i32, at: u64) -> io::Result<Self> {
        let [address, length, parts, part_count] = Memory(thread).words(at)?;
        Ok(Self {
            address: Buffer { address, length: u64::from(length as u32) },
            parts,
            part_count,
        })
    }

    fn parts(&self, thread: i32) -> io::Result<Vec<Buffer>> {
        let part = |index: u64| {
            Memory(thread)
                .words(self.parts + index * 16)
                .map(|[address, length]| Buffer { address, length })
        };
        (0..self.part_count.min(MOST_PARTS)).map(part).collect()
    }
}

impl Guard<'_> {
    fn may_send_to(&mut self, destination: SocketAddr) -> bool {
        let destination = canonical(destination);
        if self.use_grant(destination) {
            return true;
        }
        if !is_local(destination) {
            return false;
        }
        // Asked first: a server that the test has closed again is still no stranger.
        let was_own = self.network.held.receives(destination);
        self.network.held.release_closed(Some(destination.port()), self.family.ancestor);
        was_own || (self.rules.is_sealed() && destination.port() != DNS_PORT)
    }

    /// Where the socket must send to reach the trap that stands for `destination`.
    fn trap_for(
        &mut self,
        thread: i32,
        inode: u64,
        destination: SocketAddr,
    ) -> io::Result<SocketAddr> {
        let (ip, dialled) = loopback_for(self.network.held.get(inode).ok_or(Errno::BADF)?)?;
        let by = self.family.actor(thread);
        let traps = &mut self.network.traps;
        let fits = |trap: &Trap| {
            trap.destination == destination
                && trap.by == by
                && trap.socket.local_addr().is_ok_and(|own| own.ip() == ip)
        };
        let index = match traps.iter().position(fits) {
            Some(index) => index,
            None if traps.len() >= MOST_TRAPS => {
                return Err(io::Error::other(format!("more than {MOST_TRAPS} UDP destinations")));
            }
            None => {
                let socket = UdpSocket::bind((ip, 0))?;
                socket.set_nonblocking(true)?;
                traps.push(Trap { socket, destination, by });
                traps.len() - 1
            }
        };
        Ok(SocketAddr::new(dialled, traps[index].socket.local_addr()?.port()))
    }

    pub(super) fn connect_datagram(
        &mut self,
        thread: i32,
        inode: u64,
        destination: SocketAddr,
    ) -> io::Result<Reply> {
        if self.may_send_to(destination) {
            return Ok(Reply::Continue);
        }
        let trap = self.trap_for(thread, inode, destination)?;
        let connected =
            rustix::net::connect(self.network.held.get(inode).ok_or(Errno::BADF)?, &trap);
        Ok(connected.map_or_else(|error| Reply::Fail(error.raw_os_error()), |()| Reply::Return(0)))
    }

    /// Answers the queries that have reached a trap, and records everything else.
    pub(crate) fn drain_datagrams(&self) {
        if self.network.traps.is_empty() {
            return;
        }
        let mut datagram = vec![0; LARGEST_DATAGRAM];
        for Trap { socket, destination, by } in &self.network.traps {
            // Bounded, so that a flood cannot keep the guard from its other work.
            for _ in 0..1024 {
                let Ok((length, sender)) = socket.recv_from(&mut datagram) else { break };
                if destination.port() != DNS_PORT {
                    self.record_by(
                        by.clone(),
                        Attempt::Send,
                        self.show_datagram(*destination),
                        !self.rules.is_sealed(),
                    );
                } else if let Some(answer) =
                    self.host.answer_dns(&datagram[..length], &|| by.clone())
                {
                    let _ = socket.send_to(&answer, sender);
                }
            }
        }
    }

    fn show_datagram(&self, destination: SocketAddr) -> String {
        format!("UDP to {}", self.show_destination(canonical(destination)))
    }

    pub(super) fn send_to(
        &mut self,
        thread: i32,
        fd: i32,
        parts: &[Buffer],
        flags: i32,
        address: Buffer,
    ) -> io::Result<Reply> {
        if address.address == 0 || address.length as u32 == 0 {
            return Ok(Reply::Continue);
        }
        let destination = match Address::read(thread, address)? {
            Address::Internet(destination) | Address::Unspecified(Some(destination)) => destination,
            Address::Unix(name) => return self.reach_unix(thread, name, Attempt::Send),
            Address::Unspecified(None) | Address::Other => return Ok(Reply::Continue),
        };
        let inode = held::inode(thread, fd)?;
        let is_udp = self.network.held.transport(inode) == Some(Transport::Udp);
        if flags & libc::MSG_FASTOPEN != 0 && !is_udp {
            // TCP Fast Open: a connect and a send in one call.
            return Ok(match self.connect_stream(thread, inode, destination)? {
                Reply::Return(_) => Reply::Return(0),
                other => other,
            });
        }
        if self.may_send_to(destination) {
            return Ok(Reply::Continue);
        }
        if destination.port() != DNS_PORT || !is_udp {
            return Ok(self.refuse(
                thread,
                Attempt::Send,
                self.show_datagram(destination),
                libc::EPERM,
            ));
        }
        let mut query = Vec::new();
        for part in parts {
            query.extend(
                Memory(thread).read(
                    part.address,
                    (part.length as usize).min(LARGEST_DATAGRAM - query.len()),
                )?,
            );
        }
        let trap = self.trap_for(thread, inode, destination)?;
        let sent = rustix::net::sendto(
            self.network.held.get(inode).ok_or(Errno::BADF)?,
            &query,
            SendFlags::DONTWAIT,
            &trap,
        );
        self.drain_datagrams();
        Ok(sent.map_or_else(
            |error| Reply::Fail(error.raw_os_error()),
            |length| Reply::Return(length as i64),
        ))
    }

    pub(super) fn send_messages(
        &mut self,
        thread: i32,
        fd: i32,
        headers: u64,
        count: Option<u32>,
        flags: i32,
    ) -> io::Result<Reply> {
        for index in 0..u64::from(count.unwrap_or(1)).min(MOST_PARTS) {
            let at = headers + index * MULTI_HEADER_SIZE;
            let header = Header::read(thread, at)?;
            if header.address.address == 0 {
                continue;
            }
            return match self.send_to(thread, fd, &header.parts(thread)?, flags, header.address)? {
                Reply::Continue => continue,
                Reply::Return(length) if count.is_some() && index == 0 => {
                    Memory(thread).write(at + HEADER_SIZE, &(length as u32).to_ne_bytes())?;
                    Ok(Reply::Return(1))
                }
                Reply::Return(_) if count.is_some() => Ok(Reply::Fail(libc::EPERM)),
                other => Ok(other),
            };
        }
        Ok(Reply::Continue)
    }

    /// Resolvers drop a reply unless it seems to come from the server that they asked.
    pub(super) fn receive_from(
        &mut self,
        thread: i32,
        fd: i32,
        parts: &[Buffer],
        flags: i32,
        address: u64,
        length_at: u64,
    ) -> io::Result<Reply> {
        if self.network.traps.is_empty() || flags & libc::MSG_ERRQUEUE != 0 {
            return Ok(Reply::Continue);
        }
        let inode = held::inode(thread, fd)?;
        let Some(socket) = self.network.held.get(inode) else { return Ok(Reply::Continue) };
        self.drain_datagrams();
        let mut datagram = vec![0; LARGEST_DATAGRAM];
        let peeked =
            rustix::net::recvfrom(socket, &mut datagram[..], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        let (length, sender) = match peeked {
            Ok((length, _, sender)) => {
                (length, sender.and_then(|sender| SocketAddr::try_from(sender).ok()))
            }
            Err(Errno::AGAIN) => return Ok(Reply::Continue),
            // Peeking has taken the socket's pending error, which is the caller's.
            Err(error) => return Ok(Reply::Fail(error.raw_os_error())),
        };
        let from_trap = |trap: &&Trap| trap.socket.local_addr().ok() == sender.map(canonical);
        let Some(trap) = self.network.traps.iter().find(from_trap) else {
            return Ok(Reply::Continue);
        };

        let (memory, mut rest) = (Memory(thread), &datagram[..length]);
        for part in parts {
            let (head, tail) = rest.split_at(rest.len().min(part.length as usize));
            memory.write(part.address, head)?;
            rest = tail;
        }
        let source = encode(trap.destination);
        let room = memory
            .read(length_at, 4)?
            .first_chunk()
            .map_or(0, |&room| u32::from_ne_bytes(room) as usize);
        memory.write(address, &source[..source.len().min(room)])?;
        memory.write(length_at, &(source.len() as u32).to_ne_bytes())?;
        if flags & libc::MSG_PEEK == 0 {
            let _ = rustix::net::recv(socket, &mut [0; 1], RecvFlags::DONTWAIT);
        }
        Ok(Reply::Return((length - rest.len()) as i64))
    }

    pub(super) fn receive_message(
        &mut self,
        thread: i32,
        fd: i32,
        at: u64,
        flags: i32,
    ) -> io::Result<Reply> {
        if self.network.traps.is_empty() {
            return Ok(Reply::Continue);
        }
        let header = Header::read(thread, at)?;
        if header.address.address == 0 {
            return Ok(Reply::Continue);
        }
        let reply = self.receive_from(
            thread,
            fd,
            &header.parts(thread)?,
            flags,
            header.address.address,
            at + 8,
        )?;
        if matches!(reply, Reply::Return(_)) {
            // No control data, and no flags.
            Memory(thread).write(at + 40, &[0; 12])?;
        }
        Ok(reply)
    }
}
