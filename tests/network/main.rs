//! Local ports, servers, names and sockets, under the guard and the seal.
#![cfg(target_os = "linux")]

mod grants;
mod local_ports;
mod names;
mod seal;
mod sockets;
#[path = "../support/mod.rs"]
mod support;

use std::io::Read;
use std::net::TcpListener;

use support::{Lab, Ran, run};

const PYTHON: &str = "/usr/bin/python3";

/// How a script is started.
#[derive(Clone, Copy)]
enum Under {
    Nothing,
    Guard,
    Seal,
}

/// Runs a script that finds `socket` imported.
fn python(lab: &Lab, under: Under, script: &str) -> Ran {
    let mut command = match under {
        Under::Nothing => lab.command(PYTHON),
        Under::Guard => lab.dry_test(&["run", "--", PYTHON]),
        Under::Seal => lab.dry_test(&["seal", "--", PYTHON]),
    };
    run(command.args(["-c", &format!("import socket\n{script}")]))
}

fn grant(lab: &Lab, endpoint: &str) {
    lab.write(
        "package/dry-test.toml",
        &format!("[[grant]]\nreason = 'a decoy'\nconnect = ['{endpoint}']"),
    );
}

/// A server that the test did not start.
struct Decoy(TcpListener);

impl Decoy {
    fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// What the next client sent, if one came. It must have gone.
    fn heard(&self) -> Option<String> {
        let (mut stream, mut text) = (self.0.accept().ok()?.0, String::new());
        stream.read_to_string(&mut text).unwrap();
        Some(text)
    }
}

/// Runs `body` as under Docker's default profile, where the supervisor cannot borrow a socket.
fn without_pidfd_getfd(body: impl FnOnce() + Send) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    const PIDFD_GETFD: i64 = 438;
    const EPERM: u32 = 1;
    let filter = SeccompFilter::new(
        [(PIDFD_GETFD, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(EPERM),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&program).unwrap();
            body();
        });
    });
}
