//! What becomes of each real variable, in the environment and in `.env` files alike.

use std::ops::Range;

use super::{Config, is_allowed};
use crate::secret::{Holds, decoy_for};

/// Whether the variable would lead a program around the scratch area or the sinks.
#[rustfmt::skip]
fn is_detour(name: &str) -> bool {
    name.starts_with("XDG_") || matches!(name.to_ascii_uppercase().as_bytes(),
        // Another repository, or the real settings.
        | b"GIT_DIR" | b"GIT_WORK_TREE" | b"GIT_INDEX_FILE" | b"GIT_COMMON_DIR" | b"GIT_OBJECT_DIRECTORY"
        | b"GIT_CONFIG" | b"GIT_ALTERNATE_OBJECT_DIRECTORIES" | b"GIT_CONFIG_GLOBAL" | b"GIT_QUARANTINE_PATH"
        // Proxies.
        | b"HTTP_PROXY" | b"HTTPS_PROXY" | b"ALL_PROXY" | b"FTP_PROXY" | b"SOCKS_PROXY" | b"GRPC_PROXY" | b"RSYNC_PROXY"
        | b"WS_PROXY" | b"WSS_PROXY" | b"NO_PROXY" | b"CARGO_HTTP_PROXY" | b"PIP_PROXY" | b"NPM_CONFIG_PROXY"
        | b"NPM_CONFIG_HTTPS_PROXY" | b"GIT_PROXY_COMMAND"
        // Agents, and programs that ask them.
        | b"SSH_AUTH_SOCK" | b"SSH_AGENT_PID" | b"GPG_AGENT_INFO" | b"GNOME_KEYRING_CONTROL"
        | b"DBUS_SESSION_BUS_ADDRESS" | b"DBUS_SYSTEM_BUS_ADDRESS" | b"KRB5CCNAME" | b"GIT_ASKPASS" | b"SSH_ASKPASS"
        | b"SUDO_ASKPASS"
        // Folders that otherwise follow `HOME` or `TMPDIR`.
        | b"TMP" | b"TEMP" | b"TEMPDIR" | b"ZDOTDIR" | b"HISTFILE" | b"GNUPGHOME" | b"DOCKER_CONFIG" | b"GOCACHE"
        | b"PIP_CACHE_DIR" | b"UV_CACHE_DIR" | b"NPM_CONFIG_CACHE" | b"PYTHONPYCACHEPREFIX"
        // How our own processes find their supervisor.
        | b"DRY_TEST_DOOR" | b"DRY_TEST_SERVE_INPUT"
    )
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    Pass,
    /// Passed on with a decoy in place of each of these parts.
    Decoy(Vec<Range<usize>>),
    /// Unset, so that a test that skips without its key still skips. In a twin, a decoy.
    Credential,
    /// Unset, because it leads around the scratch area or the sinks.
    Detour,
}

impl Treatment {
    /// This ignores grants, which pass a variable on unchanged.
    pub fn of(name: &str, value: &str, config: &Config) -> Self {
        if config.withholds(name) {
            return Self::Credential;
        }
        let holds = if !is_allowed(name) {
            if is_detour(name) {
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
    // Built from the other parts, since a copy of the secret would stay behind in freed memory.
    let (mut shown, mut from, decoy) = (String::new(), 0, decoy_for(name));
    for part in parts {
        shown.extend([&value[from..part.start], &decoy]);
        from = part.end;
    }
    shown + &value[from..]
}
