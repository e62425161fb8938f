//! Hands a resolver the reply that a trap sent it.

use std::io;

use rustix::io::Errno;
use rustix::net::RecvFlags;

use super::address::{canonical, encode};
use super::message::Message;
use super::socket::{Socket, inode};
use super::traps::{LARGEST_DATAGRAM, Trap};
use crate::backend::linux::guard::Guard;
use crate::sys::{Memory, Notification, Reply};

impl Guard<'_> {
    /// Resolvers drop a reply unless it seems to come from the server that they asked.
    /// `length_at` is where the caller keeps the length of the address.
    pub(super) fn receive_from(&mut self, message: Message, length_at: u64) -> io::Result<Reply> {
        let Message { thread, fd, parts, flags, address } = message;
        let askers = &self.network.traps.askers;
        if askers.is_empty()
            || flags & libc::MSG_ERRQUEUE != 0
            || !askers.contains(&inode(thread, fd)?)
        {
            return Ok(Reply::Continue);
        }
        let Some(socket) = &self.borrow(Socket::of(thread, fd)?) else {
            return Ok(Reply::Continue);
        };
        self.drain_traps();
        let mut datagram = vec![0; LARGEST_DATAGRAM];
        let peeked =
            rustix::net::recvfrom(socket, &mut datagram[..], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        let (length, sender) = match peeked {
            Ok((length, _, sender)) => (length, sender.and_then(|it| it.try_into().ok())),
            Err(Errno::AGAIN) => return Ok(Reply::Continue),
            // Peeking has taken the socket's pending error, which is the caller's.
            Err(error) => return Ok(Reply::error(error)),
        };
        let from_trap = |trap: &&Trap| trap.socket.local_addr().ok() == sender.map(canonical);
        let Some(trap) = self.network.traps.all.iter().find(from_trap) else {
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
        memory.write(address.address, &source[..source.len().min(room)])?;
        memory.write(length_at, &(source.len() as u32).to_ne_bytes())?;
        if flags & libc::MSG_PEEK == 0 {
            let _ = rustix::net::recv(socket, &mut [0; 1], RecvFlags::DONTWAIT);
        }
        Ok(Reply::Return((length - rest.len()) as i64))
    }

    pub(super) fn receive_message(&mut self, call: &Notification) -> io::Result<Reply> {
        if self.network.traps.askers.is_empty() {
            return Ok(Reply::Continue);
        }
        let (at, flags) = (call.args[1], call.args[2] as i32);
        let Some(message) = Message::read(call, at, flags)? else { return Ok(Reply::Continue) };
        let reply = self.receive_from(message, at + 8)?;
        if matches!(reply, Reply::Return(_)) {
            // No control data, and no flags.
            Memory(call.thread).write(at + 40, &[0; 12])?;
        }
        Ok(reply)
    }
}
