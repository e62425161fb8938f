//! What becomes of each real variable, in the environment and in `.env` files alike.

use std::ops::Range;

use super::{Config, is_allowed};
use crate::secret::{Holds, decoy_for};

/// Variables that would lead a program around the scratch area or the sinks, in upper case.
#[rustfmt::skip]
const DETOURS: &[&str] = &[
    // Another repository, or the real settings.
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_CONFIG",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_CONFIG_GLOBAL", "GIT_QUARANTINE_PATH",
    // Proxies.
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY", "SOCKS_PROXY", "GRPC_PROXY", "RSYNC_PROXY", "WS_PROXY",
    "WSS_PROXY", "NO_PROXY", "CARGO_HTTP_PROXY", "PIP_PROXY", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY",
    "GIT_PROXY_COMMAND",
    // Agents, and programs that ask them.
    "SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "GNOME_KEYRING_CONTROL", "DBUS_SESSION_BUS_ADDRESS",
    "DBUS_SYSTEM_BUS_ADDRESS", "KRB5CCNAME", "GIT_ASKPASS", "SSH_ASKPASS", "SUDO_ASKPASS",
    // Folders that otherwise follow `HOME` or `TMPDIR`.
    "TMP", "TEMP", "TEMPDIR", "ZDOTDIR", "HISTFILE", "GNUPGHOME", "DOCKER_CONFIG", "GOCACHE", "PIP_CACHE_DIR",
    "UV_CACHE_DIR", "NPM_CONFIG_CACHE", "PYTHONPYCACHEPREFIX",
    // How our own processes find their supervisor.
    "DRY_TEST_DOOR", "DRY_TEST_SERVE_INPUT",
];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    Pass,
    /// Passed on with a decoy in place of each of these parts.
    Decoy(Vec<Range<usize>>),
    /// Unset, so that a test that skips without its key still skips. In a twin, a decoy.
    Credential,
    /// Unset.
    Detour,
}

impl Treatment {
    /// Grants aside, which pass a variable whole.
    pub fn of(name: &str, value: &str, config: &Config) -> Self {
        if config.withholds(name) {
            return Self::Credential;
        }
        let holds = if !is_allowed(name) {
            if name.starts_with("XDG_") || DETOURS.contains(&&*name.to_ascii_uppercase()) {
                return Self::Detour;
            }
            Holds::of(name, value)
        } else if ["CARGO", "NEXTEST", "__NEXTEST"].iter().any(|tool| name.starts_with(tool))
            || name.ends_with("PATH")
        {
            // Tools fill these with paths, hashes and a manifest's text.
            Holds::NoSecret
        } else {
            Holds::of("", value)
        };
        match holds {
            Holds::NoSecret => Self::Pass,
            Holds::Credential => Self::Credential,
            Holds::Secrets(parts) => Self::Decoy(parts),
        }
    }
}

/// `value` with the variable's decoy in place of each of `parts`, which are in order.
pub(crate) fn with_decoys(name: &str, value: &str, parts: &[Range<usize>]) -> String {
    let (mut shown, decoy) = (value.to_owned(), decoy_for(name));
    parts.iter().rev().for_each(|part| shown.replace_range(part.clone(), &decoy));
    shown
}
