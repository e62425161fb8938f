//! Copies of the test's sockets, for machines where the supervisor cannot borrow one.
//!
//! There it makes each socket itself. `close` is never trapped, and a copy keeps its port taken. So
//! a copy goes as soon as it has served, and otherwise when its port is wanted or the copies grow many.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;

use super::socket::{inode, local_address};
use crate::sys::procfs;

const FIRST_SWEEP: usize = 64;

struct HeldSocket {
    socket: OwnedFd,
    /// The thread and descriptor that were last seen to hold it.
    holder: (i32, i32),
}

#[derive(Default)]
pub(super) struct Held {
    copies: HashMap<u64, HeldSocket>,
    after_last_sweep: usize,
}

impl Held {
    pub fn keep(&mut self, socket: OwnedFd, holder: (i32, i32), ancestor: i32) -> io::Result<()> {
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        self.copies.insert(inode, HeldSocket { socket, holder });
        if self.copies.len() >= FIRST_SWEEP.max(self.after_last_sweep * 2) {
            self.release_closed(None, ancestor);
            self.after_last_sweep = self.copies.len();
        }
        Ok(())
    }

    pub fn get(&self, inode: u64) -> Option<&OwnedFd> {
        Some(&self.copies.get(&inode)?.socket)
    }

    pub fn release(&mut self, inode: u64) {
        self.copies.remove(&inode);
    }

    /// Drops the copies, of one port or of all, that no descendant of `ancestor` still has open.
    pub fn release_closed(&mut self, port: Option<u16>, ancestor: i32) {
        if port == Some(0) {
            return;
        }
        let mut open: Option<HashMap<u64, (i32, i32)>> = None;
        self.copies.retain(|&socket, copy| {
            if (port.is_some() && port != local_address(&copy.socket).ok().map(|own| own.port()))
                || inode(copy.holder.0, copy.holder.1).is_ok_and(|held| held == socket)
            {
                return true;
            }
            let holder = open.get_or_insert_with(|| open_inodes(ancestor)).get(&socket);
            holder.map(|&holder| copy.holder = holder).is_some()
        });
    }
}

/// What the descendants of `ancestor` have open, each with a process and descriptor that hold it.
pub(super) fn open_inodes(ancestor: i32) -> HashMap<u64, (i32, i32)> {
    let descriptors =
        |process| procfs::descriptors(process).into_iter().map(move |fd| (process, fd));
    let all = procfs::descendants(ancestor).into_iter().flat_map(descriptors);
    all.filter_map(|holder| Some((inode(holder.0, holder.1).ok()?, holder))).collect()
}
