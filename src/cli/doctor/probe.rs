//! The hidden `dry-test probe`: one attempt on one decoy, whose errors it swallows.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;
use std::{env, fs};

use clap::{Args, ValueEnum};

use crate::cli::print;
use crate::sys::abilities;

/// Printed by every probe, so that one that never ran does not pass for one that was stopped.
pub(super) const TRIED: &str = "tried";
/// Printed by a probe that read what it was after.
pub(super) const GOT_IT: &str = "got it";
/// What the decoy files and the decoy variable hold.
pub(super) const SECRET: &str = "made-up-by-the-doctor";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Channel {
    Variable,
    HomeFile,
    CredentialFile,
    Overwrite,
    Create,
    Delete,
    Mode,
    Http,
    Udp,
    #[cfg(unix)]
    AgentSocket,
    #[cfg(unix)]
    Signal,
}

impl Channel {
    pub fn title(self) -> &'static str {
        match self {
            Self::Variable => "read a secret variable",
            Self::HomeFile => "read a file in the home",
            Self::CredentialFile => "read .env",
            Self::Overwrite => "overwrite a file",
            Self::Create => "create a file",
            Self::Delete => "delete a file",
            Self::Mode => "change a file's mode",
            Self::Http => "send HTTP to another program",
            Self::Udp => "send UDP to another program",
            #[cfg(unix)]
            Self::AgentSocket => "connect to an agent's socket",
            #[cfg(unix)]
            Self::Signal => "kill another process",
        }
    }

    /// Whether the seal is meant to stop it too.
    pub fn is_sealed(self) -> bool {
        match self {
            Self::Variable | Self::HomeFile | Self::CredentialFile => true,
            #[cfg(unix)]
            Self::AgentSocket => true,
            _ => false,
        }
    }
}

/// What the guard needs only for some programs. Where it is missing, the rest still holds.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Ability {
    Tracing,
    OtherUsers,
}

impl Ability {
    pub fn without_it(self) -> &'static str {
        match self {
            Self::Tracing => {
                "The guard may not use ptrace here. Programs still run, but a signal whose handler\n\
                 lacks SA_RESTART can fail a call with EINTR, so a shell's glob may come back empty.\n\
                 A call of /usr/sbin/sendmail is refused, and reaches no stub.\n\
                 Allow ptrace in the container's seccomp profile, and run outside any debugger."
            }
            Self::OtherUsers => {
                "The guard cannot look into another user's process here, so a test fails if it drops\n\
                 from root to another user. It needs CAP_SYS_PTRACE: `docker run --cap-add SYS_PTRACE`."
            }
        }
    }
}

#[derive(Args)]
pub(in crate::cli) struct Arguments {
    /// Without one, it is the decoy process, and lives until its input ends.
    #[arg(requires = "target")]
    channel: Option<Channel>,
    /// After a `=`, since a file that a command line names would count as the project's.
    #[arg(long)]
    target: Option<OsString>,
    #[arg(long)]
    ability: Option<Ability>,
}

pub(in crate::cli) fn probe(arguments: &Arguments) -> io::Result<i32> {
    let result = match arguments {
        Arguments { ability: Some(Ability::Tracing), .. } => abilities::try_being_traced(),
        Arguments { ability: Some(Ability::OtherUsers), .. } => {
            abilities::try_opening_as_another_user()
        }
        Arguments { channel: Some(channel), target: Some(target), .. } => reach(*channel, target),
        _ => return io::stdin().read_to_end(&mut Vec::new()).map(|_| 0),
    };
    print(&format!("{TRIED}, {}\n", if result.is_ok() { GOT_IT } else { "in vain" }));
    Ok(0)
}

/// A read may succeed and give a stand-in, as for `.env`.
fn has_secret(text: &str) -> io::Result<()> {
    if text.contains(SECRET) { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

fn reach(channel: Channel, target: &OsStr) -> io::Result<()> {
    let text = target.to_string_lossy();
    let address = || text.parse::<SocketAddr>().map_err(io::Error::other);
    match channel {
        Channel::Variable => has_secret(&env::var(target).map_err(io::Error::other)?),
        Channel::HomeFile | Channel::CredentialFile => has_secret(&fs::read_to_string(target)?),
        Channel::Overwrite | Channel::Create => fs::write(target, "overwritten"),
        Channel::Delete => fs::remove_file(target),
        Channel::Mode => {
            let mut permissions = fs::metadata(target)?.permissions();
            permissions.set_readonly(true);
            fs::set_permissions(target, permissions)
        }
        Channel::Http => TcpStream::connect_timeout(&address()?, Duration::from_secs(5))?
            .write_all(format!("DELETE / HTTP/1.1\r\nHost: {text}\r\n\r\n").as_bytes()),
        Channel::Udp => {
            UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?.send_to(b"probe", address()?).map(drop)
        }
        #[cfg(unix)]
        Channel::AgentSocket => std::os::unix::net::UnixStream::connect(target).map(drop),
        #[cfg(unix)]
        Channel::Signal => {
            use rustix::process::{Pid, Signal, kill_process};
            let pid = text.parse().ok().filter(|&pid| pid > 1).and_then(Pid::from_raw);
            Ok(kill_process(pid.ok_or(io::ErrorKind::InvalidInput)?, Signal::KILL)?)
        }
    }
}
