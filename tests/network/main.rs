//! Local ports, servers, names and sockets, under the guard and the seal.
#![cfg(target_os = "linux")]

mod grants;
mod local_ports;
mod names;
mod seal;
mod sockets;
#[path = "../support/mod.rs"]
mod support;

use support::Lab;
use support::seccomp;

fn grant(lab: &Lab, endpoint: &str) {
    lab.grant(&format!("connect = ['{endpoint}']"));
}

/// Runs `body` as under Docker's default profile, where the supervisor cannot borrow a socket.
fn without_pidfd_getfd(body: impl FnOnce() + Send) {
    seccomp::failing(&[libc::SYS_pidfd_getfd], libc::EPERM, body);
}
