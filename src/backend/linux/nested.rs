//! A `#[dry_test]` inside another program's seal.
//!
//! A process tree has one seccomp listener, so such a binary cannot guard its tests from where it
//! is. The outer supervisor starts that same binary once more, outside the seal, with the asker's
//! connection as its input. The two need not be of one version, since nothing else passes between them.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::{env, fs, io};

use crate::backend::interface::{Error, Launch};
use crate::config::is_allowed;
use crate::wire::Channel;

const SERVE_VARIABLE: &str = "DRY_TEST_SERVE_INPUT";

pub(super) fn start_supervisor_for(
    launch: &Launch,
    thread: i32,
    connection: UnixStream,
) -> io::Result<()> {
    let asker = |part: &str| format!("/proc/{thread}/{part}");
    let environment = fs::read(asker("environ"))?;
    let variables = environment.split(|&byte| byte == 0).filter_map(|entry| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        let (name, value) = (str::from_utf8(name).ok()?, OsStr::from_bytes(&value[1..]));
        // It gets our real environment, and on top of that what cargo or a script has set since.
        (name != "HOME" && (is_allowed(name) || !launch.host.has_given(name, value)))
            .then_some((name, value))
    });
    let mut command = Command::new(fs::read_link(asker("exe"))?);
    command
        .envs(variables)
        .env(SERVE_VARIABLE, "1")
        .current_dir(asker("cwd"))
        .stdin(OwnedFd::from(connection));
    // Its folder then goes with ours, however it ends.
    let mut supervisor = command.env("TMPDIR", &launch.site.folder.path).spawn()?;
    std::thread::Builder::new().spawn(move || supervisor.wait()).map(drop)
}

/// The asker's connection, if this process was started by [`start_supervisor_for`].
pub(crate) fn outer_connection() -> Result<Option<Channel>, Error> {
    if env::var_os(SERVE_VARIABLE).is_none() {
        return Ok(None);
    }
    let input =
        io::stdin().as_fd().try_clone_to_owned().map_err(Error::io("cannot read its input"))?;
    Ok(Some(Channel(Box::new(UnixStream::from(input)))))
}
