//! The socket calls.

use super::{Call, HANDOVER_FLAGS, Trap, When, trap, trap_if};

#[derive(Clone, Copy)]
pub(crate) struct Buffer {
    pub address: u64,
    pub length: u64,
}

pub(crate) enum NetCall {
    Socket {
        domain: i32,
        kind: i32,
        protocol: i32,
    },
    Bind {
        fd: i32,
        address: Buffer,
    },
    Listen {
        fd: i32,
    },
    Connect {
        fd: i32,
        address: Buffer,
    },
    SendTo {
        fd: i32,
        data: Buffer,
        flags: i32,
        address: Buffer,
    },
    /// `count` is `None` for `sendmsg`.
    SendMessages {
        fd: i32,
        headers: u64,
        count: Option<u32>,
        flags: i32,
    },
    ReceiveFrom {
        fd: i32,
        data: Buffer,
        flags: i32,
        address: u64,
        address_length: u64,
    },
    ReceiveMessage {
        fd: i32,
        header: u64,
        flags: i32,
    },
}

fn buffer(address: u64, length: u64) -> Buffer {
    Buffer { address, length }
}

const LOCAL_DOMAINS: &[u32] = &[libc::AF_UNIX as u32, libc::AF_NETLINK as u32, libc::AF_ALG as u32];

#[rustfmt::skip]
pub(super) const SOCKETS: &[Trap] = &[
    trap_if(libc::SYS_socket, When::NoneOf(0, LOCAL_DOMAINS), |a| Call::Net(NetCall::Socket { domain: a[0] as i32, kind: a[1] as i32, protocol: a[2] as i32 })),
    trap(libc::SYS_connect, |a| Call::Net(NetCall::Connect { fd: a[0] as i32, address: buffer(a[1], a[2]) })),
    trap(libc::SYS_bind, |a| Call::Net(NetCall::Bind { fd: a[0] as i32, address: buffer(a[1], a[2]) })),
    trap(libc::SYS_listen, |a| Call::Net(NetCall::Listen { fd: a[0] as i32 })),
    trap_if(libc::SYS_sendto, When::Set(4), |a| Call::Net(NetCall::SendTo { fd: a[0] as i32, data: buffer(a[1], a[2]), flags: a[3] as i32, address: buffer(a[4], a[5]) })),
    trap_if(libc::SYS_sendmsg, When::NoneOf(2, &[HANDOVER_FLAGS]), |a| Call::Net(NetCall::SendMessages { fd: a[0] as i32, headers: a[1], count: None, flags: a[2] as i32 })),
    trap(libc::SYS_sendmmsg, |a| Call::Net(NetCall::SendMessages { fd: a[0] as i32, headers: a[1], count: Some(a[2] as u32), flags: a[3] as i32 })),
    trap_if(libc::SYS_recvfrom, When::Set(4), |a| Call::Net(NetCall::ReceiveFrom { fd: a[0] as i32, data: buffer(a[1], a[2]), flags: a[3] as i32, address: a[4], address_length: a[5] })),
    trap(libc::SYS_recvmsg, |a| Call::Net(NetCall::ReceiveMessage { fd: a[0] as i32, header: a[1], flags: a[2] as i32 })),
];
