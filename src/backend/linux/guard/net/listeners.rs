//! Asks the kernel which socket would get a connection or a datagram, without sending one.

use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::{fs, io};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::socket::{Transport, local_address};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER: usize = 16;
const INODE_OFFSET: usize = HEADER + 68;

/// The inode of the socket that takes what comes by `device` for this local address. Device 0 finds
/// only sockets that are bound to none.
pub(super) fn listener_at(
    transport: Transport,
    address: SocketAddr,
    device: u32,
) -> io::Result<Option<u64>> {
    match ask(transport, address, device) {
        Ok(Some(inode)) => Ok(Some(inode)),
        // A kernel without the diagnostics module says "not found" to everything.
        Ok(None) if can_ask(transport) => Ok(None),
        _ => scan(transport, address),
    }
}

fn can_ask(transport: Transport) -> bool {
    static TCP: OnceLock<bool> = OnceLock::new();
    static UDP: OnceLock<bool> = OnceLock::new();
    let finds = |own: io::Result<OwnedFd>| {
        own.and_then(|own| ask(transport, local_address(&own)?, 0)).is_ok_and(|it| it.is_some())
    };
    let any_port = "127.0.0.1:0";
    match transport {
        Transport::Tcp => *TCP.get_or_init(|| finds(TcpListener::bind(any_port).map(Into::into))),
        Transport::Udp => *UDP.get_or_init(|| finds(UdpSocket::bind(any_port).map(Into::into))),
        _ => false,
    }
}

fn ask(transport: Transport, address: SocketAddr, device: u32) -> io::Result<Option<u64>> {
    let (family, ip) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 12]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, ip.octets().to_vec()),
    };
    let (local, remote) =
        ((&address.port().to_be_bytes()[..], &ip[..]), (&[0; 2][..], &[0; 16][..]));
    // For UDP the kernel wants the two ends the other way round.
    let (protocol, first, second) = match transport {
        Transport::Tcp => (libc::IPPROTO_TCP, local, remote),
        Transport::UdpLite => (libc::IPPROTO_UDPLITE, remote, local),
        _ => (libc::IPPROTO_UDP, remote, local),
    };
    let request = [
        // nlmsghdr
        &72u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2, for any state
        &[family as u8, protocol as u8, 0, 0, 0xff, 0xff, 0xff, 0xff],
        // inet_diag_sockid: ports, addresses, interface, and no cookie
        first.0,
        second.0,
        first.1,
        second.1,
        &device.to_ne_bytes(),
        &[0xff; 8],
    ]
    .concat();
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    rustix::net::send(&socket, &request, SendFlags::empty())?;
    let mut reply = [0; 512];
    rustix::net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
    let word = |offset: usize| u32::from_ne_bytes(reply.as_chunks().0[offset / 4]);
    if reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        return Ok(Some(word(INODE_OFFSET).into()));
    }
    match (word(HEADER) as i32).wrapping_neg() {
        libc::ENOENT => Ok(None),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// The same from `/proc`, which takes milliseconds.
fn scan(transport: Transport, address: SocketAddr) -> io::Result<Option<u64>> {
    // The states are "listening" and "not connected".
    let (table, state) = match transport {
        Transport::Tcp => ("/proc/net/tcp", "0A"),
        Transport::UdpLite => ("/proc/net/udplite", "07"),
        _ => ("/proc/net/udp", "07"),
    };
    let tables =
        fs::read_to_string(table)? + &fs::read_to_string(format!("{table}6")).unwrap_or_default();
    let parse = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (ip, port) = fields.get(1)?.split_once(':')?;
        let words = (0..ip.len())
            .step_by(8)
            .filter_map(|start| u32::from_str_radix(ip.get(start..start + 8)?, 16).ok());
        let octets: Vec<u8> = words.flat_map(u32::to_ne_bytes).collect();
        let ip = <[u8; 16]>::try_from(&octets[..])
            .map(IpAddr::from)
            .or_else(|_| <[u8; 4]>::try_from(&octets[..]).map(IpAddr::from))
            .ok()?;
        let is_exact = ip.to_canonical() == address.ip();
        let fits = is_exact || (ip.is_unspecified() && (ip.is_ipv6() || address.is_ipv4()));
        (fits && *fields.get(3)? == state && u16::from_str_radix(port, 16).ok()? == address.port())
            .then_some(((is_exact, ip.is_ipv4()), fields.get(9)?.parse::<u64>().ok()?))
    };
    Ok(tables.lines().filter_map(parse).max().map(|(_, inode)| inode))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_the_listener_and_only_at_its_address() {
        let sockets: [(_, OwnedFd); 2] = [
            (Transport::Tcp, TcpListener::bind("127.0.0.1:0").unwrap().into()),
            (Transport::Udp, UdpSocket::bind("127.0.0.1:0").unwrap().into()),
        ];
        for (transport, socket) in sockets {
            let address = local_address(&socket).unwrap();
            let inode = rustix::fs::fstat(&socket).unwrap().st_ino;
            let other = SocketAddr::new([127, 0, 0, 2].into(), address.port());
            for find in [|transport, address| listener_at(transport, address, 0), scan] {
                assert_eq!(find(transport, address).unwrap(), Some(inode));
                assert_eq!(find(transport, other).unwrap(), None);
            }
        }
    }
}
