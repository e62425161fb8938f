//! The socket calls. In each row, `g` is the guard, `c` the call and `a` its arguments.

use super::address::Buffer;
use super::message::Message;
use super::socket::Socket;
use crate::backend::linux::guard::trap::{Trap, When, trap, trap_if};

/// `sendmsg` flags that no program uses. With them a process can hand its new listener to the
/// supervisor, which could not yet answer a trapped call.
pub(crate) const HANDOVER_FLAGS: u32 = (libc::MSG_FIN | libc::MSG_SYN | libc::MSG_RST) as u32;

fn buffer(address: u64, length: u64) -> Buffer {
    Buffer { address, length }
}

const LOCAL_DOMAINS: &[u32] = &[libc::AF_UNIX as u32, libc::AF_NETLINK as u32, libc::AF_ALG as u32];

#[rustfmt::skip]
pub(in crate::backend::linux::guard) const SOCKETS: &[Trap] = &[
    trap_if(libc::SYS_socket, When::NoneOf(0, LOCAL_DOMAINS), |g, c, _| g.create_socket(c)),
    trap(libc::SYS_connect, |g, c, a| g.connect(c, a[0] as i32, buffer(a[1], a[2]))),
    trap(libc::SYS_bind, |g, c, a| g.bind(c.thread, a[0] as i32, buffer(a[1], a[2]))),
    trap(libc::SYS_listen, |g, c, a| g.listen(Socket::of(c.thread, a[0] as i32)?)),
    trap_if(libc::SYS_sendto, When::Set(4), |g, c, _| g.send_to(Message::of(c))),
    trap_if(libc::SYS_sendmsg, When::NoneOf(2, &[HANDOVER_FLAGS]), |g, c, a| g.send_messages(c, a[2] as i32)),
    trap(libc::SYS_sendmmsg, |g, c, a| g.send_messages(c, a[3] as i32)),
    trap_if(libc::SYS_recvfrom, When::Set(4), |g, c, a| g.receive_from(Message::of(c), a[5])),
    trap(libc::SYS_recvmsg, |g, c, _| g.receive_message(c)),
];
