//! Answers the calls that open, change or run files.

mod accounts;
mod change;
mod exec;
mod habits;
mod ioctl;
mod on_behalf;
mod open;
mod real_changes;
mod resolve;
mod shared_folder;
mod terminal;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use resolve::resolve;
use shared_folder::SharedFolder;

use super::Guard;
use super::calls::FileCall;
use crate::config::paths::{SHARED_MEMORY, machine_temp, within};
use crate::model::{Leftovers, Touches};
use crate::sys::{Memory, Notification, Reply};

/// Files outside the scratch area that count as the test's own, because it made them.
#[derive(Default)]
pub(super) struct Made {
    /// The machine's temp folder, then its shared memory.
    shared: OnceCell<[SharedFolder; 2]>,
    /// Where to report what is left in the machine's temp folder, once the test has used it.
    touches: Option<Arc<Touches>>,
    /// A sealed test may make a `.env`, a mock `sendmail` or an agent's socket anywhere, and use it.
    pub lookalikes: HashSet<PathBuf>,
    real_changes: real_changes::RealChanges,
}

impl Made {
    fn shared_folder(&self, path: &Path) -> Option<&SharedFolder> {
        let new =
            || [machine_temp(), Path::new(SHARED_MEMORY)].map(|it| SharedFolder::new(it.into()));
        self.shared.get_or_init(new).iter().find(|folder| within(path, &folder.path))
    }

    fn is_in_shared_entry(&self, path: &Path) -> bool {
        self.shared_folder(path).is_some_and(|folder| folder.is_made_by_a_test(path))
    }

    fn shared_folder_mut(&mut self, path: &Path) -> Option<&mut SharedFolder> {
        self.shared.get_mut()?.iter_mut().find(|folder| within(path, &folder.path))
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        if let Some(([temp, _], touches)) = self.shared.take().zip(self.touches.take()) {
            touches.leave(Leftovers { entries: temp.leftovers(), _owner: Box::new(temp) });
        }
    }
}

impl Guard<'_> {
    /// `None` if the call will be answered later.
    pub(super) fn answer_file_call(
        &mut self,
        notification: &Notification,
        call: FileCall,
    ) -> io::Result<Option<Reply>> {
        let thread = notification.thread;
        let reply = match call {
            FileCall::Open { at, flags, mode } => {
                self.open(notification, at, flags, mode).transpose()
            }
            FileCall::OpenHow { at, how } => match Memory(thread).words(how)? {
                // With another root the path means something else. Callers expect older kernels.
                [_, _, rules] if rules & libc::RESOLVE_IN_ROOT != 0 => {
                    Some(Ok(Reply::Fail(libc::ENOSYS)))
                }
                [flags, mode, _] => {
                    self.open(notification, at, flags as i32, mode as u32).transpose()
                }
            },
            FileCall::MakeFolder { at, mode } => Some(self.make_folder(thread, at, mode)),
            FileCall::MakeNode { at, mode } => Some(self.make_node(thread, at, mode)),
            FileCall::MakeLink { at, content } => Some(self.make_link(thread, at, content)),
            FileCall::Remove { at, is_folder } => Some(self.remove(thread, at, is_folder)),
            FileCall::Rename { from, to, flags } => Some(self.rename(thread, from, to, flags)),
            FileCall::Link { from, to } => Some(self.link(thread, from, to)),
            FileCall::Truncate { at, length } => Some(self.truncate(thread, at, length)),
            FileCall::SetAttributes { at, mode } => Some(
                change::existing(thread, at)
                    .map(|target| self.set_attributes(thread, &target, mode)),
            ),
            FileCall::Ioctl { at, request, argument } => {
                Some(self.ioctl(thread, at, request, argument))
            }
        };
        reply.map(missing_is_an_answer).transpose()
    }

    /// Whether only tests can have put something at `path`.
    pub(super) fn is_test_ground(&self, path: &Path) -> bool {
        self.policy.is_test_ground(path)
            || (!self.policy.is_sealed() && self.made.is_in_shared_entry(path))
    }
}

/// A path that leads nowhere is the caller's affair, and no fault of the guard's.
pub(super) fn missing_is_an_answer(reply: io::Result<Reply>) -> io::Result<Reply> {
    match reply {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Reply::Fail(libc::ENOENT)),
        other => other,
    }
}
