//! Socket addresses, as they lie in a caller's memory.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use crate::sys::Memory;

const LONGEST: u32 = size_of::<libc::sockaddr_storage>() as u32;

/// Bytes in the caller's memory.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub address: u64,
    pub length: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Address {
    /// As written: it may be IPv4 inside IPv6.
    Internet(SocketAddr),
    Unix(UnixName),
    /// `connect` takes this to disconnect, but IPv4's `sendto` reads it as an address.
    Unspecified(Option<SocketAddr>),
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum UnixName {
    Path(Vec<u8>),
    Abstract(Vec<u8>),
}

impl Address {
    pub fn read(thread: i32, buffer: Buffer) -> io::Result<Self> {
        let bytes =
            Memory(thread).read(buffer.address, (buffer.length as u32).min(LONGEST) as usize)?;
        Self::parse(&bytes).ok_or_else(|| io::Error::from_raw_os_error(libc::EINVAL))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let with_port =
            |ip: IpAddr| Some(SocketAddr::new(ip, u16::from_be_bytes(*rest.first_chunk()?)));
        let v4 = || with_port(IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?));
        Some(match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, _) => Self::Internet(v4()?),
            (libc::AF_INET6, _) => {
                Self::Internet(with_port(IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?))?)
            }
            (libc::AF_UNSPEC, _) => Self::Unspecified(v4()),
            (libc::AF_UNIX, [0, name @ ..]) => Self::Unix(UnixName::Abstract(name.to_vec())),
            (libc::AF_UNIX, [_, ..]) => {
                Self::Unix(UnixName::Path(rest.split(|&byte| byte == 0).next()?.to_vec()))
            }
            _ => Self::Other,
        })
    }
}

pub(super) fn encode(address: SocketAddr) -> Vec<u8> {
    let head = |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
    match address.ip() {
        IpAddr::V4(ip) => [&head(libc::AF_INET)[..], &ip.octets(), &[0; 8]].concat(),
        IpAddr::V6(ip) => [&head(libc::AF_INET6)[..], &[0; 4], &ip.octets(), &[0; 4]].concat(),
    }
}

/// Where the kernel would really go: it unwraps IPv4, and takes "any address" for loopback.
pub(super) fn canonical(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}

/// The second address of `localhost`, given the first.
pub(super) fn other_loopback(ip: IpAddr) -> Option<IpAddr> {
    match ip {
        IpAddr::V4(Ipv4Addr::LOCALHOST) => Some(Ipv6Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::LOCALHOST) => Some(Ipv4Addr::LOCALHOST.into()),
        _ => None,
    }
}

/// Any address and any port, in the same family.
pub(super) fn any_like(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}

/// Whether this canonical address is one of the machine's own.
pub(super) fn is_local(address: SocketAddr) -> bool {
    let source = || {
        // Connecting a UDP socket only asks for the route, whose source is the destination itself.
        let probe = UdpSocket::bind(any_like(address))?;
        probe.connect((address.ip(), 9))?;
        probe.local_addr()
    };
    address.ip().is_loopback() || source().is_ok_and(|source| source.ip() == address.ip())
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn an_encoded_address_parses_back(ip: IpAddr, port: u16) {
        let address = SocketAddr::new(ip, port);
        proptest::prop_assert_eq!(Address::parse(&encode(address)), Some(Address::Internet(address)));
    }

    #[test]
    fn a_cut_address_is_never_taken_for_a_harmless_one(ip: IpAddr, length in 0..8usize) {
        proptest::prop_assert_eq!(Address::parse(&encode(SocketAddr::new(ip, 1))[..length]), None);
    }
}
