//! Which sockets may be made.

use std::io;
use std::os::fd::AsFd;

use rustix::io::Errno;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType};

use super::socket::can_borrow;
use crate::backend::linux::guard::Guard;
use crate::model::Attempt;
use crate::sys::procfs::shares_namespace;
use crate::sys::{Notification, Reply};

const TYPE_MASK: i32 = 0xf;
/// Far more families than Linux has.
const FAMILIES: std::ops::Range<i32> = 1..64;

impl Guard<'_> {
    pub(super) fn create_socket(&mut self, call: &Notification) -> io::Result<Reply> {
        let [domain, kind, protocol, ..] = call.args.map(|argument| argument as i32);
        let is_internet = domain == libc::AF_INET || domain == libc::AF_INET6;
        let socket_type = kind & TYPE_MASK;
        match (socket_type, protocol) {
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP)
            | (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP | libc::IPPROTO_UDPLITE)
                if is_internet => {}
            // Clients try it first, and fall back to TCP.
            (_, libc::IPPROTO_MPTCP) => return Ok(Reply::Fail(libc::EPROTONOSUPPORT)),
            _ if !FAMILIES.contains(&domain) => return Ok(Reply::Fail(libc::EAFNOSUPPORT)),
            _ => {
                let what = format!(
                    "a socket that is neither TCP nor UDP (family {domain}, type {socket_type}, protocol {protocol})"
                );
                let errno = refusal(domain, kind, protocol);
                return Ok(self.refuse(call.thread, Attempt::Use, what, errno));
            }
        }
        // The seal redirects nothing but name lookups and `query`.
        let is_never_redirected = self.policy.is_sealed()
            && socket_type == libc::SOCK_STREAM
            && !self.launch.sinks.has_databases();
        if can_borrow() || is_never_redirected || !shares_namespace(call.thread, "net") {
            return Ok(Reply::Continue);
        }
        let socket = match make(domain, kind, protocol) {
            Err(error @ (Errno::MFILE | Errno::NFILE)) => return Err(error.into()),
            Err(error) => return Ok(Reply::error(error)),
            Ok(socket) => socket,
        };
        match self.listener.inject(call, socket.as_fd(), kind & libc::SOCK_CLOEXEC != 0) {
            Ok(number) => {
                let holder = (call.thread, number as i32);
                self.network.held.keep(socket, holder, self.family.ancestor)?;
                Ok(Reply::Return(number))
            }
            Err(error) => Ok(Reply::error(error)),
        }
    }
}

fn make(domain: i32, kind: i32, protocol: i32) -> rustix::io::Result<std::os::fd::OwnedFd> {
    rustix::net::socket_with(
        AddressFamily::from_raw(domain as u16),
        SocketType::from_raw((kind & TYPE_MASK) as u32),
        SocketFlags::from_bits_retain((kind & !TYPE_MASK) as u32) | SocketFlags::CLOEXEC,
        std::num::NonZero::new(protocol as u32).map(Protocol::from_raw),
    )
}

/// The kernel's own error if it has one, and otherwise one that programs know how to go on from.
fn refusal(domain: i32, kind: i32, protocol: i32) -> i32 {
    if let Err(error) = make(domain, kind, protocol) {
        return error.raw_os_error();
    }
    match (domain, kind & TYPE_MASK, protocol) {
        // As for a user without privileges.
        (libc::AF_PACKET, ..) | (libc::AF_INET | libc::AF_INET6, libc::SOCK_RAW, _) => libc::EPERM,
        (libc::AF_INET | libc::AF_INET6, _, libc::IPPROTO_ICMP | libc::IPPROTO_ICMPV6) => {
            libc::EACCES
        }
        // As from a kernel without it.
        (libc::AF_INET | libc::AF_INET6, ..) => libc::EPROTONOSUPPORT,
        _ => libc::EAFNOSUPPORT,
    }
}
