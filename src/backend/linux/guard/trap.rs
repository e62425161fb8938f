//! A row in the tables of system calls: when the filter traps a call, and what answers it.

use std::io;

use libc::AT_FDCWD;

use super::Guard;
use crate::sys::{Notification, Reply};

/// When the filter hands a call over.
#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    /// This argument is not zero.
    Set(u8),
    /// The low half of this argument is one of these values.
    OneOf(u8, &'static [u32]),
    NoneOf(u8, &'static [u32]),
    /// It is at least the first of these, and less than the second.
    Between(u8, u32, u32),
    Both(&'static When, &'static When),
    Either(&'static When, &'static When),
}

impl When {
    pub fn holds(self, args: &[u64; 6]) -> bool {
        let argument = |index: u8| args[usize::from(index)];
        match self {
            Self::Always => true,
            Self::Set(index) => argument(index) != 0,
            Self::OneOf(index, values) => values.contains(&(argument(index) as u32)),
            Self::NoneOf(index, values) => !values.contains(&(argument(index) as u32)),
            Self::Between(index, start, end) => (start..end).contains(&(argument(index) as u32)),
            Self::Both(first, second) => first.holds(args) && second.holds(args),
            Self::Either(first, second) => first.holds(args) || second.holds(args),
        }
    }
}

/// It is given the call's arguments once more, to keep the rows short.
type Answer = fn(&mut Guard, &Notification, &[u64; 6]) -> io::Result<Reply>;

pub(super) struct Trap {
    pub number: i64,
    pub when: When,
    pub answer: Answer,
}

pub(super) const fn trap(number: i64, answer: Answer) -> Trap {
    trap_if(number, When::Always, answer)
}

pub(super) const fn trap_if(number: i64, when: When, answer: Answer) -> Trap {
    Trap { number, when, answer }
}

/// A path in a thread's memory, relative to one of its descriptors.
#[derive(Clone, Copy)]
pub(super) struct PathArg {
    pub thread: i32,
    pub folder: i32,
    pub address: u64,
    pub follow: bool,
    /// Whether a null or empty path means the descriptor itself.
    pub may_be_empty: bool,
}

impl PathArg {
    /// For a path that the guard has read already, and that starts at the working folder.
    pub const fn from_working_folder(thread: i32, follow: bool) -> Self {
        Self { thread, folder: AT_FDCWD, address: 0, follow, may_be_empty: false }
    }

    /// The link in `/proc` to where a relative path starts.
    pub fn start(&self) -> String {
        match self.folder {
            AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            fd => format!("/proc/{}/fd/{fd}", self.thread),
        }
    }
}
