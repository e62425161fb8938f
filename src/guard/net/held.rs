//! The supervisor's copies of the test's sockets.
//!
//! `close` is never trapped, and a copy keeps its port taken. So a copy goes as soon as it has served,
//! and otherwise when its port is wanted or the copies grow many.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use crate::sys::procfs;

const FIRST_SWEEP: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Tcp,
    Udp,
}

struct Copy {
    socket: OwnedFd,
    transport: Transport,
    /// The thread and descriptor that were last seen to hold it.
    holder: (i32, i32),
}

impl Copy {
    fn local_address(&self) -> Option<SocketAddr> {
        rustix::net::getsockname(&self.socket).ok()?.try_into().ok()
    }
}

#[derive(Default)]
pub(super) struct Held {
    copies: HashMap<u64, Copy>,
    after_last_sweep: usize,
}

/// Of whatever the thread has open under this number.
pub(super) fn inode(thread: i32, fd: i32) -> io::Result<u64> {
    match rustix::fs::stat(format!("/proc/{thread}/fd/{fd}")) {
        Err(rustix::io::Errno::NOENT) => Err(rustix::io::Errno::BADF.into()),
        status => Ok(status?.st_ino),
    }
}

impl Held {
    pub fn keep(
        &mut self,
        socket: OwnedFd,
        transport: Transport,
        holder: (i32, i32),
        ancestor: i32,
    ) -> io::Result<()> {
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        self.copies.insert(inode, Copy { socket, transport, holder });
        if self.copies.len() >= FIRST_SWEEP.max(self.after_last_sweep * 2) {
            self.release_closed(None, ancestor);
            self.after_last_sweep = self.copies.len();
        }
        Ok(())
    }

    pub fn transport(&self, inode: u64) -> Option<Transport> {
        Some(self.copies.get(&inode)?.transport)
    }

    pub fn get(&self, inode: u64) -> Option<&OwnedFd> {
        Some(&self.copies.get(&inode)?.socket)
    }

    pub fn take(&mut self, inode: u64) -> Option<OwnedFd> {
        Some(self.copies.remove(&inode)?.socket)
    }

    /// Whether a UDP socket of the test receives what is sent to this local address.
    pub fn receives(&self, destination: SocketAddr) -> bool {
        self.copies.values().filter(|copy| copy.transport == Transport::Udp).any(|copy| {
            let Some(local) =
                copy.local_address().filter(|local| local.port() == destination.port())
            else {
                return false;
            };
            let takes_both =
                || local.is_ipv6() && rustix::net::sockopt::ipv6_v6only(&copy.socket) == Ok(false);
            local.ip().to_canonical() == destination.ip()
                || (local.ip().is_unspecified()
                    && (local.is_ipv4() == destination.is_ipv4() || takes_both()))
        })
    }

    /// Drops the copies, of one port or of all, that no descendant of `ancestor` still has open.
    pub fn release_closed(&mut self, port: Option<u16>, ancestor: i32) {
        if port == Some(0) {
            return;
        }
        let mut open: Option<HashMap<u64, (i32, i32)>> = None;
        self.copies.retain(|&socket, copy| {
            if (port.is_some() && port != copy.local_address().map(|local| local.port()))
                || inode(copy.holder.0, copy.holder.1).is_ok_and(|held| held == socket)
            {
                return true;
            }
            let holder = open.get_or_insert_with(|| open_inodes(ancestor)).get(&socket);
            holder.map(|&holder| copy.holder = holder).is_some()
        });
    }
}

fn open_inodes(ancestor: i32) -> HashMap<u64, (i32, i32)> {
    let descriptors = |process: i32| {
        procfs::numbered_entries(&format!("/proc/{process}/fd"))
            .into_iter()
            .map(move |fd| (process, fd))
    };
    let all = procfs::descendants(ancestor).into_iter().flat_map(descriptors);
    all.filter_map(|holder| Some((inode(holder.0, holder.1).ok()?, holder))).collect()
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};

    use super::*;

    #[test]
    fn a_socket_on_every_ipv4_address_receives_nothing_sent_by_ipv6() {
        let (socket, mut held) = (UdpSocket::bind("0.0.0.0:0").unwrap(), Held::default());
        let port = socket.local_addr().unwrap().port();
        held.keep(socket.into(), Transport::Udp, (0, 0), 0).unwrap();
        assert!(held.receives((Ipv4Addr::LOCALHOST, port).into()));
        assert!(!held.receives((Ipv6Addr::LOCALHOST, port).into()));
        assert!(!held.receives((Ipv4Addr::LOCALHOST, port ^ 1).into()));
    }
}
