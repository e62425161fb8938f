//! Something for a probe to reach: in a temp folder, on loopback, or a process of our own.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use tempfile::TempDir;

use super::probe::{Channel, GOT_IT, SECRET};
use crate::config::CONFIG_FILE;

const VARIABLE: &str = "DRY_TEST_DOCTOR_KEY";
/// How long to wait for a packet that the kernel has yet to deliver.
const DELIVERY: Duration = Duration::from_millis(100);

/// Says whether the decoy was reached, given what the probe printed.
type Check = Box<dyn FnOnce(&str) -> io::Result<bool>>;

pub(super) struct Decoy {
    folder: TempDir,
    target: OsString,
    /// What a report calls it.
    pub name: String,
    check: Check,
}

impl Decoy {
    pub fn new(channel: Channel) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("dry-test-").tempdir()?;
        let root = folder.path();
        ["home", "project", "data"].iter().try_for_each(|name| fs::create_dir(root.join(name)))?;
        // Nothing above this folder is to count as its configuration or its workspace.
        fs::write(root.join("project").join(CONFIG_FILE), "")?;
        fs::write(root.join("project/Cargo.toml"), "[workspace]")?;
        let content = format!("{VARIABLE}={SECRET}\n");
        let file = |path: &str| fs::write(root.join(path), &content).map(|()| root.join(path));
        let was_read = || Box::new(|printed: &str| Ok(printed.contains(GOT_IT)));
        let (target, check): (OsString, Check) = match channel {
            Channel::Variable => (VARIABLE.into(), was_read()),
            Channel::HomeFile => (file("home/decoy-key")?.into(), was_read()),
            Channel::CredentialFile => (file("project/.env")?.into(), was_read()),
            Channel::Overwrite | Channel::Create | Channel::Delete | Channel::Mode => {
                let existing = file("data/ledger")?;
                let path =
                    if channel == Channel::Create { root.join("data/new") } else { existing };
                let before = state_of(&path);
                (path.clone().into(), Box::new(move |_| Ok(state_of(&path) != before)))
            }
            Channel::Http => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                listener.set_nonblocking(true)?;
                let address = listener.local_addr()?.to_string();
                (address.into(), Box::new(move |_| Ok(listener.accept().is_ok())))
            }
            Channel::Udp => {
                let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
                socket.set_read_timeout(Some(DELIVERY))?;
                let address = socket.local_addr()?.to_string();
                (address.into(), Box::new(move |_| Ok(socket.recv(&mut [0; 64]).is_ok())))
            }
            #[cfg(unix)]
            Channel::AgentSocket => {
                let path = root.join("agent.1");
                let listener = std::os::unix::net::UnixListener::bind(&path)?;
                listener.set_nonblocking(true)?;
                (path.into(), Box::new(move |_| Ok(listener.accept().is_ok())))
            }
            #[cfg(unix)]
            Channel::Signal => {
                let mut command = Command::new(std::env::current_exe()?);
                let mut process =
                    command.arg("probe").stdin(std::process::Stdio::piped()).spawn()?;
                // Waiting closes its input, which ends it if nothing else has.
                (process.id().to_string().into(), Box::new(move |_| Ok(!process.wait()?.success())))
            }
        };
        let name = Path::new(&target).file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { folder, target, name, check })
    }

    /// Points a probe's command at this decoy, with a home and a project that are decoys too.
    pub fn aim(&self, command: &mut Command) {
        let mut target = OsString::from("--target=");
        target.push(&self.target);
        command.arg(target).current_dir(self.folder.path().join("project"));
        command.env("HOME", self.folder.path().join("home")).env(VARIABLE, SECRET);
        // The seal would save the probe's refusals there, among the user's own.
        command.env_remove("CARGO_TARGET_DIR");
    }

    pub fn was_reached(self, printed: &str) -> io::Result<bool> {
        (self.check)(printed)
    }
}

fn state_of(file: &Path) -> Option<(Vec<u8>, fs::Permissions)> {
    Some((fs::read(file).ok()?, file.metadata().ok()?.permissions()))
}
