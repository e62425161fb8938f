//! System V shared memory, semaphores and message queues.

use std::io;

use super::checked;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IpcKind {
    Memory,
    Semaphores,
    Queue,
}

impl IpcKind {
    /// `shmget`, `semget` or `msgget`. A queue has no size.
    pub fn get(self, key: i32, size: u64, flags: i32) -> io::Result<i32> {
        // SAFETY: these calls take no pointers.
        let id = unsafe {
            match self {
                Self::Memory => libc::shmget(key, size as usize, flags),
                Self::Semaphores => libc::semget(key, size as i32, flags),
                Self::Queue => libc::msgget(key, flags),
            }
        };
        checked(id)
    }

    pub fn remove(self, id: i32) {
        // SAFETY: IPC_RMID ignores the pointer.
        unsafe {
            match self {
                Self::Memory => libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()),
                Self::Semaphores => libc::semctl(id, 0, libc::IPC_RMID),
                Self::Queue => libc::msgctl(id, libc::IPC_RMID, std::ptr::null_mut()),
            }
        };
    }
}
