//! Connects a caller's socket to the supervisor.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::net::sockopt;

use super::address::any_like;
use super::socket::local_address;
use crate::sys;

/// A connection within the machine takes microseconds, unless the socket's options drop it.
const PATIENCE: Duration = Duration::from_secs(5);
const LOOPBACK_DEVICE: u32 = 1;

/// The loopback listeners that redirected connections arrive at. One serves many tests in turn.
#[derive(Default)]
pub(crate) struct Redirector(HashMap<IpAddr, TcpListener>);

impl Redirector {
    /// Connects `client`, and returns the other end.
    pub(super) fn connect(&mut self, client: &OwnedFd) -> io::Result<TcpStream> {
        let (ip, dialled) = meeting_point(client)?;
        let listener = self.0.remove(&ip).map_or_else(|| listen(ip), Ok)?;
        let address = SocketAddr::new(dialled, listener.local_addr()?.port());
        // A blocking `connect` whose packets are dropped would hold up the guard for minutes.
        let flags = fcntl_getfl(client)?;
        fcntl_setfl(client, flags | OFlags::NONBLOCK)?;
        let stream = join(client, &listener, address);
        fcntl_setfl(client, flags)?;
        // Other machines could reach any other listener, so it serves a single connection.
        if ip.is_loopback() {
            self.0.insert(ip, listener);
        }
        stream
    }
}

fn listen(ip: IpAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((ip, 0))?;
    sockopt::set_socket_timeout(&listener, sockopt::Timeout::Recv, Some(PATIENCE))?;
    Ok(listener)
}

fn join(client: &OwnedFd, listener: &TcpListener, address: SocketAddr) -> io::Result<TcpStream> {
    let connect = || match rustix::net::connect(client, &address) {
        Err(Errno::INPROGRESS | Errno::ALREADY) => Ok(()),
        connected => connected,
    };
    connect()?;
    let source = local_address(client)?;
    loop {
        let (stream, peer) = listener.accept()?;
        if (peer.ip(), peer.port()) == (source.ip().to_canonical(), source.port()) {
            // A non-blocking socket counts as connected only after it has asked again.
            connect().or_else(|error| if error == Errno::ISCONN { Ok(()) } else { Err(error) })?;
            stream.set_read_timeout(None)?;
            return Ok(stream);
        }
    }
}

/// An address of this machine that the socket can reach: as the other end binds it, and as it is dialled.
pub(super) fn meeting_point(socket: &OwnedFd) -> io::Result<(IpAddr, IpAddr)> {
    let own = local_address(socket)?.ip();
    let takes_v4 = match own {
        IpAddr::V4(_) => true,
        // IPv4 inside IPv6 works even where `::1` is switched off.
        IpAddr::V6(own) => {
            (own.is_unspecified() || own.to_ipv4_mapped().is_some())
                && !sockopt::ipv6_v6only(socket)?
        }
    };
    let ip = match sys::bound_device(socket.as_fd())? {
        None | Some(LOOPBACK_DEVICE) if takes_v4 => Ipv4Addr::LOCALHOST.into(),
        None | Some(LOOPBACK_DEVICE) => Ipv6Addr::LOCALHOST.into(),
        // Its packets for loopback would leave by that device, and be lost.
        Some(device) => address_of_device(device, takes_v4)?,
    };
    Ok(match ip {
        IpAddr::V4(v4) if own.is_ipv6() => (ip, v4.to_ipv6_mapped().into()),
        _ => (ip, ip),
    })
}

/// Connecting a UDP socket sends nothing, and shows which source address the device would use.
fn address_of_device(device: u32, is_v4: bool) -> io::Result<IpAddr> {
    // From the blocks that are reserved for documentation.
    let elsewhere: SocketAddr = match is_v4 {
        true => (Ipv4Addr::new(203, 0, 113, 1), 9).into(),
        false => (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 9), 9).into(),
    };
    let probe = UdpSocket::bind(any_like(elsewhere))?;
    sys::bind_to_device(probe.as_fd(), device)?;
    probe.connect(elsewhere)?;
    let source = probe.local_addr()?.ip();
    if source.is_unspecified() { Err(Errno::NETUNREACH.into()) } else { Ok(source) }
}
