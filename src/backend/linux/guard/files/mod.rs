//! Answers the calls that open, change or run files.

mod accounts;
mod change;
mod exec;
mod gate;
mod habits;
mod ioctl;
mod on_behalf;
mod open;
mod real_changes;
mod shared_folder;
mod terminal;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::Guard;
use super::calls::FileCall;
use super::resolve::resolve_existing;
use crate::sys::{Memory, Notification, Reply};

/// What the guard remembers about files outside the scratch area.
#[derive(Default)]
pub(super) struct Files {
    pub shared: shared_folder::SharedFolders,
    /// A sealed test may make a `.env`, a mock `sendmail` or an agent's socket anywhere, and use it.
    pub lookalikes: HashSet<PathBuf>,
    real_changes: real_changes::RealChanges,
}

impl Guard<'_> {
    pub(super) fn file_call(
        &mut self,
        notification: &Notification,
        call: FileCall,
    ) -> io::Result<Reply> {
        let thread = notification.thread;
        match call {
            FileCall::Open { at, flags, mode } => self.open(notification, at, flags, mode),
            FileCall::OpenHow { at, how } => match Memory(thread).words(how)? {
                // With another root the path means something else. Callers expect older kernels.
                [_, _, rules] if rules & libc::RESOLVE_IN_ROOT != 0 => {
                    Ok(Reply::Fail(libc::ENOSYS))
                }
                [flags, mode, _] => self.open(notification, at, flags as i32, mode as u32),
            },
            FileCall::MakeFolder { at, mode } => self.make_folder(thread, at, mode),
            FileCall::MakeNode { at, mode } => self.make_node(thread, at, mode),
            FileCall::MakeLink { at, content } => self.make_link(thread, at, content),
            FileCall::Remove { at, is_folder } => self.remove(thread, at, is_folder),
            FileCall::Rename { from, to, flags } => self.rename(thread, from, to, flags),
            FileCall::Link { from, to } => self.link(thread, from, to),
            FileCall::Truncate { at, length } => self.truncate(thread, at, length),
            FileCall::SetAttributes { at, mode } => {
                Ok(self.set_attributes(thread, &resolve_existing(thread, at)?, mode))
            }
            FileCall::Ioctl { at, request, argument } => self.ioctl(thread, at, request, argument),
        }
    }

    /// Whether only tests can have put something at `path`.
    pub(super) fn is_test_ground(&self, path: &Path) -> bool {
        self.policy.is_test_ground(path)
            || (!self.policy.is_sealed() && self.files.shared.is_made_by_a_test(path))
    }
}
