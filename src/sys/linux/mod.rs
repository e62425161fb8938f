//! The Linux calls that neither std nor rustix offers safely.

mod arguments;
mod environ;
mod file_user;
mod ipc;
mod memory;
mod process;
pub(crate) mod procfs;
mod ptrace;
mod range_lock;
mod seccomp;
mod signals;
mod sockets;
mod terminal;
mod thread_signals;
mod ticker;
pub(crate) mod waits;
pub(crate) mod wakers;

use std::io;

pub(crate) use arguments::arguments;
pub(crate) use environ::{erase_environment, set_variable};
pub(crate) use file_user::as_file_user;
pub(crate) use ipc::IpcKind;
pub(crate) use memory::Memory;
pub(crate) use process::{
    close_other_descriptors, duplicate, executed_path, exit_at_once, fork, fork_into, group_of,
    has_other_threads, is_inherited, replace_inherited, thread_id,
};
pub(crate) use ptrace::{ERESTARTNOINTR, Stop, Tracee, catch_wake_signal, wake_tracer};
pub(crate) use range_lock::RangeLocks;
pub(crate) use seccomp::{Listener, Notification, Reply, install_filter};
pub(crate) use signals::{
    ChildSignals, die_of, forward_signals_to, hold_signals, ignore_broken_pipes,
};
pub(crate) use sockets::{bind_to_device, bound_device};
pub(crate) use terminal::window_size;
pub(crate) use thread_signals::{SignalInfo, ThreadSignals, send_placeholder, send_signal};
pub(crate) use ticker::ticker;

/// Turns C's `-1` and `errno` into an error.
fn checked(result: impl TryInto<i64>) -> io::Result<i64> {
    result.try_into().ok().filter(|&value| value != -1).ok_or_else(io::Error::last_os_error)
}
