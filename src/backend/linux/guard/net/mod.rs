//! Answers the socket calls.
//!
//! A trapped `connect` cannot be given another address, and swapping the descriptor would lose its
//! options and epoll registrations. So the supervisor borrows the caller's socket, and connects it
//! to a sink.

mod address;
mod calls;
mod create;
mod datagram;
mod destinations;
mod grants;
mod held;
mod listeners;
mod message;
mod own;
mod receive;
mod redirect;
mod socket;
mod stream;
mod traps;
mod undecided;
mod unix;

use std::io;
use std::net::SocketAddr;

use address::{Address, Buffer};
pub(crate) use calls::HANDOVER_FLAGS;
pub(super) use calls::SOCKETS;
pub(crate) use destinations::Destinations;
pub(crate) use redirect::Redirector;
use rustix::event::{PollFd, PollFlags};
use socket::{Socket, Transport};

use super::Guard;
use crate::model::Attempt;
use crate::sys::{Notification, Reply};

pub(super) struct Network<'a> {
    redirector: &'a mut Redirector,
    held: held::Held,
    own: own::Own,
    traps: traps::Traps,
    unsent: Vec<grants::Unsent>,
    undecided: undecided::Undecided,
}

impl<'a> Network<'a> {
    pub fn new(redirector: &'a mut Redirector) -> Self {
        let (held, own, traps, unsent, undecided) = Default::default();
        Self { redirector, held, own, traps, unsent, undecided }
    }

    /// Adds the descriptors that call for [`Guard::note_datagrams`] when they can be read.
    pub fn watch<'b>(&'b self, watched: &mut Vec<PollFd<'b>>) {
        watched.extend(self.traps.all.iter().map(|trap| PollFd::new(&trap.socket, PollFlags::IN)));
        watched.extend(self.unsent.iter().map(|unsent| PollFd::new(&unsent.sends, PollFlags::IN)));
    }
}

impl Guard<'_> {
    fn bind(&mut self, thread: i32, fd: i32, address: Buffer) -> io::Result<Reply> {
        match Address::read(thread, address)? {
            Address::Internet(address) => self.bind_internet(Socket::of(thread, fd)?, address),
            Address::Unix(name) => self.bind_unix(thread, name),
            Address::Unspecified(_) | Address::Other => Ok(Reply::Continue),
        }
    }

    fn connect(&mut self, call: &Notification, fd: i32, address: Buffer) -> io::Result<Reply> {
        match Address::read(call.thread, address)? {
            Address::Internet(destination) => {
                let socket = Socket::of(call.thread, fd)?;
                match socket.transport {
                    Transport::Tcp => self.connect_stream(call, socket, destination),
                    Transport::Local => Ok(Reply::Continue),
                    _ => self.connect_datagram(socket, destination),
                }
            }
            Address::Unix(name) => match self.database_socket(call.thread, &name) {
                Some(path) => self.lead_to_database(call, fd, &path),
                None => self.reach_unix(call.thread, name, Attempt::Connect),
            },
            Address::Unspecified(_) | Address::Other => Ok(Reply::Continue),
        }
    }

    /// Handles the datagrams that connected sockets have sent, which no trapped call shows.
    pub(super) fn note_datagrams(&mut self) {
        self.drain_traps();
        self.note_granted_sends();
    }

    /// As `host:port`, with the name that the stub resolver gave this address to.
    fn show_destination(&self, destination: SocketAddr) -> String {
        self.launch.sinks.host_name(destination.ip()).map_or_else(
            || destination.to_string(),
            |name| format!("{name}:{}", destination.port()),
        )
    }
}

/// Passes on the result of a call that the supervisor made in the caller's place.
fn relay(result: rustix::io::Result<usize>) -> Reply {
    result.map_or_else(Reply::error, |n| Reply::Return(n as i64))
}
