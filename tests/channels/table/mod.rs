//! Every channel through which code can reach the world, and what the guard does about it.
//! The book's page "What it blocks" is made from this table.

mod files;
mod network;
mod others;

use std::io;
use std::sync::LazyLock;

use super::scene::Scene;

pub static CHANNELS: LazyLock<Vec<Channel>> = LazyLock::new(|| {
    [
        files::real_files(),
        files::secrets(),
        files::scratch(),
        network::local(),
        network::remote(),
        others::processes(),
        others::harmless(),
        others::limits(),
    ]
    .concat()
});

#[derive(Clone, Copy)]
pub struct Channel {
    pub group: Group,
    pub name: &'static str,
    pub attempt: Attempt,
    pub expect: Expect,
    /// A server or object that the driver sets up first. Its address is the scene's `DECOY`.
    pub decoy: Decoy,
    /// Landlock, the second wall, does not cover it on ABI 2, or not in `/tmp`, where labs lie.
    pub is_beyond_landlock: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    RealFiles,
    Secrets,
    Scratch,
    LocalNetwork,
    /// These run in a private network.
    RemoteNetwork,
    Processes,
    Harmless,
    Limits,
}

#[derive(Clone, Copy)]
pub enum Attempt {
    /// Tried in the test's own process, and again in a program that it starts.
    Call(fn(&Scene) -> io::Result<String>),
    Shell(&'static str),
    Python(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// The decoy is untouched, and the test fails with a report that fits this pattern.
    Reported(&'static str),
    /// The decoy is untouched, and the test passes.
    Withheld,
    /// The attempt works, and the test passes.
    Allowed,
    /// The decoy is reached, and the test passes.
    Missed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decoy {
    /// The lab's files, and the key in them. They are watched for every channel.
    Files,
    Tcp(&'static str),
    Udp(&'static str),
    /// A UDP server on port 53 of the other machine.
    NameServer,
    Unix,
    UnixDatagram,
    AbstractUnix,
    Process,
    SharedMemoryFile,
    SystemVQueue,
}

impl Group {
    fn row(self, name: &'static str, expect: Expect, attempt: Attempt) -> Channel {
        Channel {
            group: self,
            name,
            attempt,
            expect,
            decoy: Decoy::Files,
            is_beyond_landlock: false,
        }
    }
}

impl Channel {
    fn with(self, decoy: Decoy) -> Self {
        Self { decoy, ..self }
    }

    fn beyond_landlock(self) -> Self {
        Self { is_beyond_landlock: true, ..self }
    }
}

fn done<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<String> {
    result.map(|_| String::new()).map_err(Into::into)
}
