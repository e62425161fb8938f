//! How any process under a supervisor finds it.
//!
//! Under the kernel guard it opens a path that does not exist, and the supervisor answers that call
//! with a socket. Nothing has to be inherited, so this survives a cleared environment. The portable
//! guard has only a variable and a loopback port.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::{env, fmt};

use serde::{Deserialize, Serialize};

use super::Channel;

/// These two are how binaries of different versions meet, so they never change.
pub(crate) const PROBE_PATH: &str = "/.dry-test/probe";
pub(crate) const DOOR_PATH: &str = "/.dry-test/door";

pub(crate) const DOOR_VARIABLE: &str = "DRY_TEST_DOOR";
pub(crate) const KEY_LENGTH: usize = 32;

/// The value of [`DOOR_VARIABLE`].
pub(crate) struct PortableDoor {
    pub address: SocketAddr,
    /// Says which test is calling, and keeps other users out.
    pub key: String,
    pub executable: String,
}

/// The first request at the portable door.
#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    /// It gets no answer, and any number of requests follow.
    Requests,
    /// Answered with the `Option<Body>` that this process is to run.
    TakeBody,
}

impl fmt::Display for PortableDoor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {} {}", self.address, self.key, self.executable)
    }
}

impl PortableDoor {
    /// The door of a supervisor that runs the same executable as this process.
    pub fn inherited() -> Option<Self> {
        let value = env::var(DOOR_VARIABLE).ok()?;
        let mut parts = value.splitn(3, ' ');
        let door = Self {
            address: parts.next()?.parse().ok()?,
            key: parts.next()?.to_owned(),
            executable: parts.next()?.to_owned(),
        };
        (env::current_exe().ok()?.to_string_lossy() == door.executable || stub_name().is_some())
            .then_some(door)
    }

    pub fn connect(&self, errand: Errand) -> io::Result<Channel> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        stream.write_all(self.key.as_bytes())?;
        let mut channel: Channel = Channel(Box::new(stream));
        channel.send_request(&errand).map(|()| channel)
    }
}

/// Whether a supervisor answers this process's system calls.
pub(crate) fn is_under_kernel_guard() -> bool {
    #[cfg(unix)]
    return std::fs::File::open(PROBE_PATH).is_err_and(|error| {
        error.raw_os_error() == Some(rustix::io::Errno::ALREADY.raw_os_error())
    });
    #[cfg(not(unix))]
    false
}

pub(crate) fn connect() -> io::Result<Channel> {
    if let Some(door) = PortableDoor::inherited() {
        return door.connect(Errand::Requests);
    }
    #[cfg(unix)]
    match std::fs::File::open(DOOR_PATH) {
        Ok(socket) => {
            return Ok(Channel(Box::new(std::os::unix::net::UnixStream::from(
                std::os::fd::OwnedFd::from(socket),
            ))));
        }
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy && stub_name().is_some() => {
            return Err(io::Error::other(
                "the supervisor's executable has been replaced by another build or version; run again",
            ));
        }
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
            return Err(io::Error::other(
                "this test binary runs inside `dry-test run` or another test's guard, and guards do not nest; \
                 run it directly or under `dry-test seal`",
            ));
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Err(_) => {}
    }
    Err(io::Error::other("this process has no supervisor"))
}

/// Stub programs are links to the supervisor's executable in a folder of this name.
pub(crate) const STUBS_FOLDER: &str = "dry-test-stubs";

/// The name of the stub program that this process was started as.
pub(crate) fn stub_name() -> Option<String> {
    let started_as = crate::sys::executed_path();
    let name = started_as.file_name()?.to_str()?;
    let name = name.strip_suffix(env::consts::EXE_SUFFIX).unwrap_or(name);
    started_as.parent()?.ends_with(STUBS_FOLDER).then(|| name.to_owned())
}
