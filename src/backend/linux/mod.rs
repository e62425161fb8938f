//! The backend that has the kernel's help.

mod fork;
mod guard;
mod guarded;
mod host;
mod nested;
mod pump;
mod sealed;
mod settling;
mod setup;
#[cfg(feature = "__servers")]
mod warden;
mod workers;

use fork::{KEEPER, Keeper, Side, end_children_but_wardens};
pub(crate) use nested::outer_connection;
#[cfg(feature = "__servers")]
pub(crate) use warden::{Warden, act_as_warden_if_asked};

use super::interface::{Backend, Error};
use crate::config::Variables;
use crate::scratch::RunFolder;
use crate::sys;

const NO_FORK_SERVER: &str = "cannot start the fork server";

/// Gets this process ready to supervise. It fails unless the process has one thread.
pub(crate) fn open(variables: &Variables, folder: &RunFolder) -> Result<(), Error> {
    Keeper::start(variables, folder, false).map(drop).map_err(Error::io(NO_FORK_SERVER))
}

/// Ends whatever still runs.
pub(crate) fn close(folder: &RunFolder) {
    sys::forward_signals_to(None);
    if let Some(keeper) = KEEPER.get() {
        keeper.stop(folder);
        end_children_but_wardens();
    }
}

pub(super) fn for_area() -> Box<dyn Backend> {
    Box::new(workers::Workers::default())
}

pub(super) fn for_seal(
    variables: &Variables,
    folder: &RunFolder,
) -> Result<Option<Box<dyn Backend>>, Error> {
    Ok(match Keeper::start(variables, folder, true).map_err(Error::io(NO_FORK_SERVER))? {
        Side::Supervisor(process) => Some(Box::new(sealed::Seal { process, ..Default::default() })),
        Side::Sealed => None,
    })
}
