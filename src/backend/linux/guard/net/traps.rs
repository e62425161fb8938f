//! Local UDP sockets that stand in for destinations.
//!
//! Connecting a UDP socket sends nothing, and later sends carry no address to judge. So the socket
//! is connected to a trap instead, and what arrives there is answered or recorded.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;

use super::address::{canonical, is_local};
use super::own::Peer;
use super::redirect::meeting_point;
use super::socket::{Socket, Transport};
use crate::backend::linux::guard::Guard;
use crate::config::DNS_PORT;
use crate::model::Actor;

const MOST_TRAPS: usize = 256;
pub(super) const LARGEST_DATAGRAM: usize = 65_536;

pub(super) struct Trap {
    pub socket: UdpSocket,
    /// As the client wrote it, since it compares that with where the reply comes from.
    pub destination: SocketAddr,
    by: Actor,
}

#[derive(Default)]
pub(super) struct Traps {
    pub all: Vec<Trap>,
    /// The inodes of the sockets that may get a reply from a trap.
    pub askers: HashSet<u64>,
    /// By port, then by thread and descriptor: sockets that may be early for the test's own server.
    early: HashMap<u16, HashMap<(i32, i32), Early>>,
}

struct Early {
    socket: Socket,
    destination: SocketAddr,
    trap: SocketAddr,
}

impl Guard<'_> {
    /// Where the socket must send to reach the trap that stands for `destination`.
    pub(super) fn trap_for(
        &mut self,
        socket: Socket,
        copy: &OwnedFd,
        destination: SocketAddr,
    ) -> io::Result<SocketAddr> {
        let (ip, dialled) = meeting_point(copy)?;
        let by = self.family.actor(socket.thread);
        let Traps { all, askers, early } = &mut self.network.traps;
        let fits = |trap: &Trap| {
            trap.destination == destination
                && trap.by == by
                && trap.socket.local_addr().is_ok_and(|own| own.ip() == ip)
        };
        let index = match all.iter().position(fits) {
            Some(index) => index,
            None if all.len() >= MOST_TRAPS => {
                return Err(io::Error::other(format!("more than {MOST_TRAPS} UDP destinations")));
            }
            None => {
                let socket = UdpSocket::bind((ip, 0))?;
                socket.set_nonblocking(true)?;
                all.push(Trap { socket, destination, by });
                all.len() - 1
            }
        };
        let trap = SocketAddr::new(dialled, all[index].socket.local_addr()?.port());
        if destination.port() == DNS_PORT {
            askers.insert(socket.inode);
        } else if is_local(canonical(destination)) {
            let sockets = early.entry(destination.port()).or_default();
            sockets.insert((socket.thread, socket.fd), Early { socket, destination, trap });
        }
        Ok(trap)
    }

    /// The test has bound this port, so the sockets that it had connected there may now reach it.
    pub(super) fn free_trapped(&mut self, port: u16) {
        let early = self.network.traps.early.remove(&port).unwrap_or_default();
        for Early { socket, destination, trap } in early.into_values() {
            let peer =
                |copy: &OwnedFd| SocketAddr::try_from(rustix::net::getpeername(copy).ok()??).ok();
            let (own, to) = (&self.network.own, canonical(destination));
            if own.has_bound(Transport::Udp, to)
                && own.peer_at(Transport::Udp, to).is_ok_and(|peer| peer != Peer::Stranger)
                && let Some(copy) = self.borrow(socket).filter(|copy| peer(copy) == Some(trap))
            {
                // If it fails the socket stays at the trap, which is safe.
                let _ = rustix::net::connect(&copy, &destination);
            }
        }
    }

    /// Answers the queries that have reached a trap, and records everything else.
    pub(super) fn drain_traps(&mut self) {
        if self.network.traps.all.is_empty() {
            return;
        }
        let (mut datagram, mut sent) = (vec![0; LARGEST_DATAGRAM], Vec::new());
        for Trap { socket, destination, by } in &self.network.traps.all {
            // Bounded, so that a flood cannot keep the guard from its other work.
            for _ in 0..1024 {
                let Ok((length, sender)) = socket.recv_from(&mut datagram) else { break };
                if destination.port() != DNS_PORT {
                    sent.push((by.clone(), canonical(*destination)));
                } else if let Some(answer) =
                    self.launch.sinks.answer_dns(&datagram[..length], &|| by.clone())
                {
                    let _ = socket.send_to(&answer, sender);
                }
            }
        }
        for (by, destination) in sent {
            self.record_datagram(by, Transport::Udp, destination);
        }
    }
}
