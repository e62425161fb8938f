//! System V IPC: a test may use the objects that it made, and no others.

use std::collections::HashSet;
use std::io;

use super::Guard;
use super::calls::IpcCall;
use crate::model::Attempt;
use crate::sys::{IpcKind, Reply};

/// The objects that the test made. They would outlive it, so they are removed with this.
#[derive(Default)]
pub(super) struct Objects(HashSet<(IpcKind, i32)>);

enum Object {
    New(i32),
    Found(i32),
}

impl Objects {
    /// The guard makes the test's objects, because only then does it learn their ids.
    fn find_or_make(
        &mut self,
        kind: IpcKind,
        key: i32,
        size: u64,
        flags: i32,
    ) -> io::Result<Object> {
        if key == libc::IPC_PRIVATE || flags & libc::IPC_CREAT != 0 {
            // Without IPC_EXCL, this could return a real program's object, which would be removed.
            match kind.get(key, size, flags | libc::IPC_EXCL) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => {
                    let id = made?;
                    self.0.insert((kind, id));
                    return Ok(Object::New(id));
                }
            }
        }
        kind.get(key, 0, 0).map(Object::Found)
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        self.0.iter().for_each(|&(kind, id)| kind.remove(id));
    }
}

impl Guard<'_> {
    pub(super) fn ipc_call(&mut self, thread: i32, call: IpcCall) -> Reply {
        let (kind, id) = match call {
            IpcCall::Use { kind, id } => (kind, id),
            IpcCall::Get { kind, key, size, flags } => {
                match self.ipc.find_or_make(kind, key, size, flags) {
                    Ok(Object::Found(id)) => (kind, id),
                    Ok(Object::New(id)) => return Reply::Return(id.into()),
                    Err(error) => return Reply::error(error),
                }
            }
        };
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
