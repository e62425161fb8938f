//! System V IPC: a test may use the objects that it made, and no others.

use std::collections::HashSet;
use std::io;

use super::Guard;
use crate::model::Attempt;
use crate::sys::{IpcKind, Reply};

/// The objects that the test made. They would outlive it, so they are removed with this.
#[derive(Default)]
pub(super) struct Objects(HashSet<(IpcKind, i32)>);

impl Drop for Objects {
    fn drop(&mut self) {
        self.0.iter().for_each(|&(kind, id)| kind.remove(id));
    }
}

impl Guard<'_> {
    /// The guard makes the test's objects, because only then does it learn their ids.
    pub(super) fn get_object(
        &mut self,
        thread: i32,
        kind: IpcKind,
        key: i32,
        size: u64,
        flags: i32,
    ) -> Reply {
        if key == libc::IPC_PRIVATE || flags & libc::IPC_CREAT != 0 {
            // Without IPC_EXCL, this could return a real program's object, which would be removed.
            match kind.get(key, size, flags | libc::IPC_EXCL) {
                Ok(id) => {
                    self.ipc.0.insert((kind, id));
                    return Reply::Return(id.into());
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Reply::error(error),
            }
        }
        kind.get(key, 0, 0).map_or_else(Reply::error, |id| self.use_object(thread, kind, id))
    }

    pub(super) fn use_object(&self, thread: i32, kind: IpcKind, id: i32) -> Reply {
        if self.ipc.0.contains(&(kind, id)) {
            return Reply::Continue;
        }
        let name = match kind {
            IpcKind::Memory => "shared memory",
            IpcKind::Semaphores => "semaphore set",
            IpcKind::Queue => "message queue",
        };
        self.refuse(thread, Attempt::Use, format!("System V {name} {id}"), libc::EACCES)
    }
}
