//! The arguments of the calls that send to an address, or receive from one.

use std::io;

use super::address::Buffer;
use crate::sys::{Memory, Notification};

pub(super) const MOST_PARTS: u64 = 1024;

pub(super) struct Message {
    pub thread: i32,
    pub fd: i32,
    pub parts: Vec<Buffer>,
    pub flags: i32,
    pub address: Buffer,
}

impl Message {
    /// For `sendto` and `recvfrom`. The latter gives a pointer in place of the address's length.
    pub fn of(&Notification { thread, args, .. }: &Notification) -> Self {
        let [data, address] = [1, 4].map(|at| Buffer { address: args[at], length: args[at + 1] });
        Self { thread, fd: args[0] as i32, parts: vec![data], flags: args[3] as i32, address }
    }

    /// From the `msghdr` at this address. `None` if that names no peer.
    pub fn read(call: &Notification, at: u64, flags: i32) -> io::Result<Option<Self>> {
        let (thread, fd, memory) = (call.thread, call.args[0] as i32, Memory(call.thread));
        let [address, length, list, count] = memory.words(at)?;
        if address == 0 {
            return Ok(None);
        }
        let buffer = |[address, length]: [u64; 2]| Buffer { address, length };
        let parts = (0..count.min(MOST_PARTS)).map(|it| memory.words(list + it * 16).map(buffer));
        let parts = parts.collect::<io::Result<_>>()?;
        Ok(Some(Self { thread, fd, parts, flags, address: buffer([address, length]) }))
    }
}
