//! Starts a job, and tells what becomes of it. The backend is chosen before anything of it runs.

mod body;
mod interface;
#[cfg(target_os = "linux")]
mod linux;
mod output;
mod portable;
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub(crate) use body::{TEST_CONTEXT, awaiting_supervisor};
use interface::Backend;
pub(crate) use interface::{
    Changes, Enclosure, Error, Event, GRACE, Host, Launch, Processes, Serve, Site,
};
#[cfg(feature = "__servers")]
pub(crate) use interface::{StopSignals, USERS_LOCK};
#[cfg(feature = "__servers")]
pub(crate) use kernel::{Warden, act_as_warden_if_asked};
pub(crate) use kernel::{close, open, outer_connection};
#[cfg(target_os = "linux")]
use linux as kernel;
pub(crate) use output::Output;
pub(crate) use portable::run_body_if_given;
#[cfg(not(target_os = "linux"))]
use unsupported as kernel;

use crate::config::{GuardChoice, Variables};
use crate::model::Kind;
use crate::scratch::RunFolder;

/// The backends for the jobs of one scratch area, or for the seal.
pub(crate) struct Backends {
    kernel: Box<dyn Backend>,
    portable: portable::Portable,
    /// Why the kernel cannot help, once that is known.
    unavailable: Option<String>,
}

impl Backends {
    /// Call [`open`] or [`Self::for_seal`] first.
    pub fn for_area() -> Self {
        Self::with(kernel::for_area())
    }

    /// Does what [`open`] does, and also forks the process that is to be sealed. It gives `None` in
    /// that process, once the job has started.
    pub fn for_seal(variables: &Variables, folder: &RunFolder) -> Result<Option<Self>, Error> {
        Ok(kernel::for_seal(variables, folder)?.map(Self::with))
    }

    fn with(kernel: Box<dyn Backend>) -> Self {
        Self { kernel, portable: portable::Portable, unavailable: None }
    }

    /// Has the strongest backend that works here prepare the job. If that is the portable one, it
    /// also says why.
    pub fn choose<'a>(
        &'a mut self,
        launch: &'a Launch,
        choice: GuardChoice,
    ) -> Result<(Box<dyn Processes + 'a>, Option<String>), Error> {
        let reason = match &self.unavailable {
            Some(reason) => reason.clone(),
            None => match self.kernel.prepare(launch) {
                Err(Error::Unavailable(reason)) => self.unavailable.insert(reason).clone(),
                prepared => return Ok((prepared?, None)),
            },
        };
        match (&launch.job.kind, choice) {
            (Kind::Seal, _) | (Kind::Test { .. } | Kind::Program, GuardChoice::BestAvailable) => {
                Ok((self.portable.prepare(launch)?, Some(reason)))
            }
            (Kind::Trial { .. }, GuardChoice::BestAvailable) => Err(Error::UnsafeTrial(reason)),
            (Kind::Setup, GuardChoice::BestAvailable) => Err(Error::UnsafeSetup(reason)),
            (_, GuardChoice::Kernel) => Err(Error::Unavailable(reason)),
        }
    }
}
