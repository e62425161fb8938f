//! Notes which `connect` grants were used.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use super::socket::{Socket, inode};
use crate::backend::linux::guard::Guard;
use crate::model::GrantUse;

/// A UDP socket that is connected through a grant, and has sent nothing yet. The C library connects
/// such sockets only to sort the addresses of a name.
pub(super) struct Unsent {
    /// An epoll set that becomes readable at the first send, which frees a buffer of the socket.
    pub sends: OwnedFd,
    /// Without this copy, closing the socket would remove its event from the set.
    _copy: OwnedFd,
    socket: Socket,
    destination: SocketAddr,
}

impl Unsent {
    fn watch(socket: Socket, copy: OwnedFd, destination: SocketAddr) -> rustix::io::Result<Self> {
        let sends = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&sends, &copy, EventData::new_u64(0), EventFlags::OUT | EventFlags::ET)?;
        let unsent = Self { sends, _copy: copy, socket, destination };
        // The first event only says that the socket is writable.
        unsent.has_sent();
        Ok(unsent)
    }

    fn has_sent(&self) -> bool {
        let mut events = [std::mem::MaybeUninit::uninit()];
        let waited = epoll::wait(&self.sends, &mut events, Some(&Default::default()));
        !waited.is_ok_and(|(events, _)| events.is_empty())
    }

    fn is_open(&self) -> bool {
        inode(self.socket.thread, self.socket.fd).is_ok_and(|inode| inode == self.socket.inode)
    }
}

impl Guard<'_> {
    pub(super) fn is_granted(&self, destination: SocketAddr) -> bool {
        self.policy.destinations.grants(destination).next().is_some()
    }

    /// For a canonical address.
    pub(super) fn note_grant_use(&self, destination: SocketAddr) {
        for written in self.policy.destinations.grants(destination) {
            self.launch.ledger.note_grant_use(GrantUse::Connect(written.clone()));
        }
    }

    /// For a UDP socket that is being connected. In doubt, the grant counts as used.
    pub(super) fn note_grant_use_once_sent(&mut self, socket: Socket, destination: SocketAddr) {
        self.forget_closed_unsent();
        // A network card may free its buffers long after the send. A bound socket is no probe.
        let is_unbound =
            |copy: &OwnedFd| super::socket::local_address(copy).is_ok_and(|own| own.port() == 0);
        let copy =
            self.borrow(socket).filter(|copy| destination.ip().is_loopback() && is_unbound(copy));
        match copy.and_then(|copy| Unsent::watch(socket, copy, destination).ok()) {
            Some(unsent) => self.network.unsent.push(unsent),
            None => self.note_grant_use(destination),
        }
    }

    pub(super) fn note_granted_sends(&mut self) {
        let sent: Vec<_> = self.network.unsent.extract_if(.., |unsent| unsent.has_sent()).collect();
        sent.iter().for_each(|sent| self.note_grant_use(sent.destination));
    }

    /// A socket may have moved to another descriptor, so this searches every process. That is slow,
    /// and is done only once many seem closed.
    fn forget_closed_unsent(&mut self) {
        const MANY: usize = 32;
        if self.network.unsent.iter().filter(|unsent| !unsent.is_open()).count() >= MANY {
            let open = super::held::open_inodes(self.family.ancestor);
            self.note_granted_sends();
            self.network.unsent.retain(|unsent| open.contains_key(&unsent.socket.inode));
        }
    }
}
