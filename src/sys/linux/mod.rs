//! The Linux calls that neither std nor rustix offers safely.

#[cfg(feature = "cli")]
pub(crate) mod abilities;
mod arguments;
mod file_user;
mod fork;
mod ipc;
mod memory;
mod plain;
mod process;
pub(crate) mod procfs;
mod ptrace;
mod range_lock;
#[cfg(feature = "tls")]
mod search;
mod seccomp;
#[cfg(feature = "__servers")]
mod server;
mod signals;
mod sockets;
mod start_up;
mod thread_signals;
pub(crate) mod waits;
pub(crate) mod wakers;

use std::io;

pub(crate) use arguments::arguments;
pub(crate) use file_user::as_file_user;
pub(crate) use fork::{Forked, SingleThreaded};
pub(crate) use ipc::IpcKind;
pub(crate) use memory::Memory;
pub(crate) use process::{
    UNSEEN_CHDIR, duplicate, enter_unseen, executed_path, exit_at_once, group_of,
    has_other_threads, is_inherited, thread_id,
};
pub(crate) use ptrace::{ERESTARTNOINTR, Ptrace, Stop, Tracee};
pub(crate) use range_lock::RangeLocks;
#[cfg(feature = "tls")]
pub(crate) use search::find;
pub(crate) use seccomp::{Listener, Notification, Reply, install_filter};
#[cfg(feature = "__servers")]
pub(crate) use server::{enter_user_namespace, refuse_call};
pub(crate) use signals::{
    ChildSignals, catch_wake_signal, die_of, forward_signals_to, hold_signals, ignore_broken_pipes,
    send_signal, wake_tracer,
};
pub(crate) use sockets::{bind_to_device, bound_device};
pub(crate) use start_up::{LaterConstructors, Main};
pub(crate) use thread_signals::{SignalInfo, ThreadSignals, send_placeholder};

/// Turns C's `-1` and `errno` into an error.
fn checked<T: From<i8> + PartialEq>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}
