//! System V IPC: a test may use the objects that it made, and no others.

use std::collections::HashSet;

use super::Guard;
use super::calls::IpcCall;
use crate::model::Attempt;
use crate::sys::{IpcKind, Reply};

/// They would outlive the test, so they are removed with this.
#[derive(Default)]
pub(super) struct Objects(HashSet<(IpcKind, i32)>);

impl Drop for Objects {
    fn drop(&mut self) {
        self.0.iter().for_each(|&(kind, id)| kind.remove(id));
    }
}

impl Guard<'_> {
    pub(super) fn ipc_call(&mut self, thread: i32, call: IpcCall) -> Reply {
        let (kind, foreign) = match call {
            IpcCall::Use { kind, id } if self.ipc.0.contains(&(kind, id)) => {
                return Reply::Continue;
            }
            IpcCall::Use { kind, id } => (kind, id),
            IpcCall::Get { kind, key, size, flags } => {
                let existing =
                    (key != libc::IPC_PRIVATE).then(|| kind.get(key, 0, 0).ok()).flatten();
                match existing {
                    Some(id) if !self.ipc.0.contains(&(kind, id)) => (kind, id),
                    // Made here, because only then is its id known.
                    _ => match kind.get(key, size, flags) {
                        Ok(id) => {
                            self.ipc.0.insert((kind, id));
                            return Reply::Return(id.into());
                        }
                        Err(error) => {
                            return Reply::Fail(error.raw_os_error().unwrap_or(libc::EINVAL));
                        }
                    },
                }
            }
        };
        let name = match kind {
            IpcKind::Memory => "shared memory",
            IpcKind::Semaphores => "semaphore set",
            IpcKind::Queue => "message queue",
        };
        self.refuse(thread, Attempt::Use, format!("System V {name} {foreign}"), libc::EACCES)
    }
}
