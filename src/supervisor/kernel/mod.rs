//! Supervising with the kernel's help.

mod destinations;
mod guarded;
mod host;
mod nested;
mod pump;
mod sealed;
mod settling;
mod watch;

pub(super) use guarded::Slot;
pub(super) use nested::serve_outer_seal_if_asked;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub(super) use sealed::watch_sealed;

use super::context;
use super::run::Run;
use crate::backend::linux::fork::{Confinement, Keeper, SealedProcess, Side, end_children};
use crate::backend::linux::guard::{HANDOVER_FLAGS, confine_guarded, confine_sealed};
use crate::sys;

const CONFINEMENT: Confinement = Confinement {
    sealed: confine_sealed,
    guarded: confine_guarded,
    handover_flags: HANDOVER_FLAGS,
};

/// Gives `None` in the sealed process.
pub(super) fn start_keeper(
    run: &Run,
    seals: bool,
) -> Result<Option<Option<SealedProcess>>, String> {
    let side = Keeper::start(&run.variables, &run.folder, CONFINEMENT, seals)
        .map_err(context("cannot start the fork server"))?;
    let Side::Supervisor(keeper, sealed) = side else { return Ok(None) };
    run.keeper.get_or_init(|| keeper);
    sys::ignore_broken_pipes();
    // It holds sockets for every test at once. The tests keep the limit that they were given.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    Ok(Some(sealed))
}

pub(super) fn stop(run: &Run) {
    sys::forward_signals_to(None);
    if let Some(keeper) = run.keeper.get() {
        keeper.stop(&run.folder);
        end_children();
    }
}
