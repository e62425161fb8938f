//! Answers the calls that open, change or run files.

mod change;
mod exec;
mod open;
mod real_changes;
mod resolve;

use std::collections::HashSet;
use std::path::PathBuf;
use std::{fs, io};

pub(super) use resolve::resolve;

use super::Guard;
use super::calls::FileCall;
use crate::sys::{Memory, Notification, Reply};

/// Files outside the scratch area that count as the test's own, because it made them.
#[derive(Default)]
pub(super) struct Made {
    shared_memory: HashSet<PathBuf>,
    /// A sealed test may make a `.env`, a mock `sendmail` or an agent's socket anywhere, and use it.
    pub lookalikes: HashSet<PathBuf>,
    real_changes: real_changes::RealChanges,
}

impl Drop for Made {
    fn drop(&mut self) {
        for path in &self.shared_memory {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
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
        self.file_call(notification.thread, call).map(Some)
    }

    /// Whether only tests can have put something at `path`.
    pub(super) fn is_test_ground(&self, path: &std::path::Path) -> bool {
        self.rules.is_test_ground(path)
    }

    pub(super) fn file_call(&mut self, thread: i32, call: FileCall) -> io::Result<Reply> {
        let reply = match call {
            FileCall::Open { at, flags, mode } => self.open(thread, at, flags, mode),
            FileCall::OpenHow { at, how } => match Memory(thread).words(how)? {
                // With another root the path means something else. Callers expect older kernels.
                [_, _, rules] if rules & libc::RESOLVE_IN_ROOT != 0 => {
                    Ok(Reply::Fail(libc::ENOSYS))
                }
                [flags, mode, _] => self.open(thread, at, flags as i32, mode as u32),
            },
            FileCall::MakeFolder { at, mode } => self.make_folder(thread, at, mode),
            FileCall::MakeSpecial(at) => resolve::resolve_argument(thread, at)
                .map(|target| self.make_special(thread, &target)),
            FileCall::Remove { at, is_folder } => self.remove(thread, at, is_folder),
            FileCall::Rename { from, to, flags } => self.rename(thread, from, to, flags),
            FileCall::Link { from, to } => self.link(thread, from, to),
            FileCall::Truncate(at) => self.truncate(thread, at),
            FileCall::SetAttributes { at, mode } => self.set_attributes(thread, at, mode),
        };
        missing_is_an_answer(reply)
    }
}

/// A path that leads nowhere is the caller's affair, and no fault of the guard's.
pub(super) fn missing_is_an_answer(reply: io::Result<Reply>) -> io::Result<Reply> {
    match reply {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Reply::Fail(libc::ENOENT)),
        other => other,
    }
}

/// Passes on the result of a call that the supervisor made in the caller's place.
fn relay(result: rustix::io::Result<()>) -> Reply {
    result.map_or_else(|error| Reply::Fail(error.raw_os_error()), |()| Reply::Return(0))
}
