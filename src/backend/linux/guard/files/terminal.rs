//! Tells the terminals that a test opened from those that people and machines are using.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Dev, Mode, OFlags, major, minor};
use rustix::termios::tcgetwinsize;

use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::resolve::Target;
use crate::sys::Memory;
use crate::sys::procfs::{self, Fields};

const PSEUDO_TERMINAL: u32 = 136;
const CONTROLLING: (u32, u32) = (5, 0);
const MULTIPLEXER: (u32, u32) = (5, 2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Terminal {
    /// The test holds its master side.
    Own,
    /// The test was started on it, and may prompt there.
    Inherited,
    Foreign,
}

impl Guard<'_> {
    /// `None` if the target is no terminal.
    pub(super) fn terminal_at(&self, target: &Target) -> Option<Terminal> {
        let (thread, device) = (target.thread, device_at(&target.path)?);
        let device = match (major(device), minor(device)) {
            MULTIPLEXER => return Some(Terminal::Own),
            CONTROLLING => controlling_terminal(thread)?,
            (PSEUDO_TERMINAL, _) => device,
            (major, minor) => {
                let class = fs::read_link(format!("/sys/dev/char/{major}:{minor}/subsystem"));
                class.ok()?.ends_with("tty").then_some(device)?
            }
        };
        let is_stream = |fd| device_at(format!("/proc/{thread}/fd/{fd}").as_ref()) == Some(device);
        Some(if major(device) == PSEUDO_TERMINAL && self.holds_master(thread, minor(device)) {
            Terminal::Own
        } else if controlling_terminal(thread) == Some(device) || (0..3).any(is_stream) {
            Terminal::Inherited
        } else {
            Terminal::Foreign
        })
    }

    fn holds_master(&self, thread: i32, index: u32) -> bool {
        let holds = |process| {
            let index_of = |fd| Fields::of_descriptor(process, fd).number("tty-index");
            procfs::descriptors(process).into_iter().any(|fd| index_of(fd) == Some(index))
        };
        holds(thread) || procfs::descendants(self.family.ancestor).into_iter().any(holds)
    }
}

fn device_at(path: &Path) -> Option<Dev> {
    path.metadata().ok().filter(|file| file.file_type().is_char_device()).map(|file| file.rdev())
}

fn controlling_terminal(thread: i32) -> Option<Dev> {
    let [device] = procfs::stat(thread, 7)?;
    (device != 0).then_some(Dev::from(device as u32))
}

/// Whether the `winsize` at `address` is the one that the terminal has. Readline sets that again.
pub(super) fn has_window_size(terminal: &Target, address: u64) -> bool {
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(&terminal.path, flags, Mode::empty()).and_then(tcgetwinsize).is_ok_and(|it| {
        let size =
            [it.ws_row, it.ws_col, it.ws_xpixel, it.ws_ypixel].map(u16::to_ne_bytes).concat();
        Memory(terminal.thread).read(address, size.len()).is_ok_and(|wanted| wanted == size)
    })
}
