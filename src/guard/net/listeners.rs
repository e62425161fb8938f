//! Asks the kernel which socket would accept a connection, without making one.

use std::net::{IpAddr, SocketAddr};
use std::{fs, io};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER: usize = 16;
const INODE_OFFSET: usize = HEADER + 68;

/// The inode of the TCP listener for this local address.
pub(super) fn listener_at(address: SocketAddr) -> io::Result<Option<u64>> {
    match ask(address) {
        Ok(Some(inode)) => Ok(Some(inode)),
        // A kernel without the diagnostics module says "not found" to everything.
        Ok(None) if can_ask() => Ok(None),
        _ => scan(address),
    }
}

fn can_ask() -> bool {
    static CAN_ASK: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *CAN_ASK.get_or_init(|| {
        let own = std::net::TcpListener::bind("127.0.0.1:0");
        own.as_ref().is_ok_and(|own| matches!(own.local_addr().and_then(ask), Ok(Some(_))))
    })
}

fn ask(address: SocketAddr) -> io::Result<Option<u64>> {
    let (family, ip) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 12]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, ip.octets().to_vec()),
    };
    let request = [
        // nlmsghdr
        &72u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2, for any state
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0, 0xff, 0xff, 0xff, 0xff],
        // inet_diag_sockid: ports, addresses, interface, and no cookie
        &address.port().to_be_bytes(),
        &[0; 2],
        &ip,
        &[0; 20],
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
    let word = |offset: usize| {
        u32::from_ne_bytes([reply[offset], reply[offset + 1], reply[offset + 2], reply[offset + 3]])
    };
    if reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        return Ok(Some(word(INODE_OFFSET).into()));
    }
    match (word(HEADER) as i32).wrapping_neg() {
        libc::ENOENT => Ok(None),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// The same from `/proc`, which takes milliseconds.
fn scan(address: SocketAddr) -> io::Result<Option<u64>> {
    const LISTENING: &str = "0A";
    let tables = fs::read_to_string("/proc/net/tcp")?
        + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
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
        (fits
            && *fields.get(3)? == LISTENING
            && u16::from_str_radix(port, 16).ok()? == address.port())
        .then_some(((is_exact, ip.is_ipv4()), fields.get(9)?.parse::<u64>().ok()?))
    };
    Ok(tables.lines().filter_map(parse).max().map(|(_, inode)| inode))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn both_ways_find_the_listener_and_only_at_its_address() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, inode) =
            (listener.local_addr().unwrap(), rustix::fs::fstat(&listener).unwrap().st_ino);
        for find in [listener_at, scan] {
            assert_eq!(find(address).unwrap(), Some(inode));
            assert_eq!(find(SocketAddr::new([127, 0, 0, 2].into(), address.port())).unwrap(), None);
        }
    }
}
