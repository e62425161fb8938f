//! `ioctl`, which can change a file system or a terminal through a descriptor opened for reading.

use std::io;

use rustix::fs::FileType;

use super::terminal::{Terminal, has_window_size};
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::resolve::resolve_argument;
use crate::backend::linux::guard::trap::PathArg;
use crate::model::Attempt;
use crate::sys::Reply;

/// These outlast the program, or disturb whoever else uses the terminal. No prompt needs them.
#[rustfmt::skip]
const TERMINAL_CHANGES: &[libc::Ioctl] = &[
    libc::TIOCSWINSZ, libc::TIOCSETD, libc::TIOCEXCL, libc::TIOCCONS, libc::TIOCVHANGUP, libc::TIOCLINUX, libc::TCXONC,
    libc::TIOCMSET, libc::TIOCMBIS, libc::TIOCMBIC, libc::TIOCSSERIAL, libc::TIOCSBRK, libc::TIOCSLCKTRMIOS,
];

/// A request holds the type of its driver, a number within that type, and a direction.
fn changes_file_system(request: u32) -> bool {
    const ONLY_READS: u32 = 2;
    let [number, driver, ..] = request.to_le_bytes();
    let only_reads = request >> 30 == ONLY_READS;
    // The direction tells how the argument is copied, so each driver has its exceptions to it.
    match (driver, number) {
        // Generic and ext4: extent maps, encryption and verity queries. Then setting a policy.
        (b'f', 11 | 21 | 22 | 26 | 41 | 42 | 134 | 135) => false,
        (b'f', 19) => true,
        // XFS: block maps, and listing attributes and parents. Then shutting down.
        (b'X', 38 | 44 | 56 | 59 | 62 | 63 | 104..=106 | 108 | 122) => false,
        (b'X', 125) => true,
        // btrfs: syncing, searches, look-ups and sending. Cloning needs a descriptor that can write.
        (0x94, 8 | 9 | 13 | 17 | 18 | 20 | 22 | 29 | 30 | 35 | 36 | 38 | 46 | 52 | 59 | 62) => {
            false
        }
        // Block devices: these ask for sizes and settings, and are older than directions.
        (0x12, 94 | 96 | 99 | 101 | 103 | 104 | 120..=124 | 126 | 130) => false,
        // The same drivers, then inode versions, FAT, NILFS, Ceph, bcachefs, SMB and F2FS.
        (b'f' | b'X' | 0x94 | 0x12 | b'v' | b'r' | b'n' | 0x97 | 0xbc | 0xcf | 0xf5, _) => {
            !only_reads
        }
        _ => false,
    }
}

impl Guard<'_> {
    pub(super) fn ioctl(&mut self, at: PathArg, request: u32, argument: u64) -> io::Result<Reply> {
        if TERMINAL_CHANGES.contains(&(request as libc::Ioctl)) && !self.policy.is_sealed() {
            let target = resolve_argument(at)?;
            let is_harmless = matches!(self.terminal_at(&target), None | Some(Terminal::Own))
                || (request == libc::TIOCSWINSZ as u32 && has_window_size(&target, argument))
                || self.policy.granted.may_write(&target.path);
            if !is_harmless {
                let shown = self.policy.places.show(&target.path);
                return Ok(self.refuse(at.thread, Attempt::SetAttributes, shown, libc::EPERM));
            }
        } else if changes_file_system(request) {
            // Other devices use some of the same numbers.
            let kind = resolve_argument(at)?.kind;
            if matches!(kind, FileType::RegularFile | FileType::Directory | FileType::BlockDevice) {
                return self.set_attributes(at, None);
            }
        }
        Ok(Reply::Continue)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case::set_flags(0x4008_6602, true)]
    #[case::set_project(0x401c_5820, true)]
    #[case::enable_verity(0x4080_6685, true)]
    #[case::set_encryption_policy(0x800c_6613, true)]
    #[case::freeze(0xc004_5877, true)]
    #[case::shut_down(0x8004_587d, true)]
    #[case::destroy_subvolume(0x5000_940f, true)]
    #[case::set_label(0x4100_9432, true)]
    #[case::make_device_read_only(0x125d, true)]
    #[case::get_flags(0x8008_6601, false)]
    #[case::extent_map(0xc020_660b, false)]
    #[case::clone(0x4004_9409, false)]
    #[case::search_tree(0xd000_9411, false)]
    #[case::sector_size(0x1268, false)]
    #[case::terminal_modes(0x5401, false)]
    fn requests_that_change_are_told_from_those_that_ask(
        #[case] request: u32,
        #[case] changes: bool,
    ) {
        assert_eq!(super::changes_file_system(request), changes);
    }
}
