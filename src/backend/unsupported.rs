//! Stands in for the kernel backend on systems that have none.

use super::interface::{Backend, Error, Launch, Processes};
use crate::config::Variables;
use crate::scratch::RunFolder;
use crate::wire::Channel;

struct Unsupported;

impl Backend for Unsupported {
    fn prepare<'a>(&'a mut self, _: &'a Launch) -> Result<Box<dyn Processes + 'a>, Error> {
        Err(Error::Unavailable("the kernel guard needs Linux".to_owned()))
    }
}

pub(super) fn for_area() -> Box<dyn Backend> {
    Box::new(Unsupported)
}

pub(super) fn for_seal(_: &Variables, _: &RunFolder) -> Result<Option<Box<dyn Backend>>, Error> {
    Ok(Some(for_area()))
}

pub(crate) fn open(_: &Variables, _: &RunFolder) -> Result<(), Error> {
    Ok(())
}

pub(crate) fn close(_: &RunFolder) {}

pub(crate) fn outer_connection() -> Result<Option<Channel>, Error> {
    Ok(None)
}

/// A private server could not be confined, so there is none.
#[cfg(feature = "__servers")]
pub(crate) enum Warden {}

#[cfg(feature = "__servers")]
impl Warden {
    pub fn start(
        folder: &std::path::Path,
        _: &[std::ffi::OsString],
        _: super::StopSignals,
    ) -> std::io::Result<Self> {
        crate::scratch::remove_tree(folder)?;
        Err(std::io::Error::other("a private server needs Linux; use the `server` key"))
    }

    pub fn name(&self) -> String {
        match *self {}
    }

    pub fn outcome(&self) -> Option<bool> {
        match *self {}
    }

    pub fn log(&self) -> String {
        match *self {}
    }

    pub fn stop(&self) -> std::io::Result<()> {
        match *self {}
    }

    pub fn remove_if_abandoned(_: &std::path::Path) -> bool {
        true
    }
}

#[cfg(feature = "__servers")]
pub(crate) fn act_as_warden_if_asked() {}
