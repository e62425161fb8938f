//! Puts the calling process under the guard, for good.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::calls::Filter;
use super::filter::Program;
use super::policy::DEVICES;
use crate::config::paths::{MACHINE_TEMP, SHARED_MEMORY};
use crate::config::{Part, switched_off};
use crate::sys;

const CANARY: &str = "/proc/self/comm";

/// Why this machine cannot put a process under the kernel guard.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfineError {
    #[error("cannot drop capabilities: {0}")]
    Capabilities(io::Error),
    #[error("Landlock ABI 2 (Linux 5.19) is not available: {0}")]
    NoLandlock(RulesetError),
    #[error("cannot try Landlock on {CANARY}: {0}")]
    LandlockUntried(io::Error),
    #[error("Landlock accepted its rules, but let a write through")]
    LandlockLeaks,
    #[error("another supervisor already holds this process's seccomp listener")]
    ListenerTaken,
    #[error("seccomp user notification (Linux 5.19) is not available: {0}")]
    NoSeccomp(io::Error),
}

/// Returns the descriptor that receives the trapped calls.
pub(crate) fn confine_sealed() -> Result<OwnedFd, ConfineError> {
    install(Filter::Sealed)
}

/// As [`confine_sealed`], and only `writable` stays writable.
pub(crate) fn confine_guarded(
    writable: &[PathBuf],
    filter: Filter,
) -> Result<OwnedFd, ConfineError> {
    drop_capabilities().map_err(ConfineError::Capabilities)?;
    if !switched_off(Part::Landlock) {
        restrict_writes(writable).map_err(ConfineError::NoLandlock)?;
        // ABI numbers can lie. Every process may write this file, unless Landlock stops it.
        match File::options().write(true).open(CANARY) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) => return Err(ConfineError::LandlockUntried(error)),
            Ok(_) => return Err(ConfineError::LandlockLeaks),
        }
    }
    install(filter)
}

fn install(filter: Filter) -> Result<OwnedFd, ConfineError> {
    sys::install_filter(Program::of(filter).code()).map_err(|error| match error.raw_os_error() {
        Some(libc::EBUSY) => ConfineError::ListenerTaken,
        _ => ConfineError::NoSeccomp(error),
    })
}

pub(crate) fn restrict_writes(writable: &[PathBuf]) -> Result<(), RulesetError> {
    let mut writes = AccessFs::from_write(ABI::V2);
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(writes)?;
    ruleset = ruleset.set_compatibility(CompatLevel::BestEffort);
    if !switched_off(Part::NewerLandlock) {
        writes |= AccessFs::Truncate;
        // Not the signal scope, which would also refuse asking whether a process lives.
        ruleset = ruleset.handle_access(writes)?.scope(Scope::AbstractUnixSocket)?;
    }
    ruleset
        .create()?
        .add_rules(path_beneath_rules(
            writable,
            writes & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        ))?
        // The supervisor makes a test's other files there, but cannot bind its sockets.
        .add_rules(path_beneath_rules([MACHINE_TEMP, SHARED_MEMORY], AccessFs::MakeSock))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::WriteFile))?
        .restrict_self()
        .map(drop)
}

/// Root keeps what it needs to act as root on files, which the guard judges in any case.
fn drop_capabilities() -> io::Result<()> {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::SETUID
        | CapabilitySet::SETGID
        | CapabilitySet::NET_BIND_SERVICE;
    let mut sets = capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable &= kept;
    Ok(set_capabilities(None, sets)?)
}
