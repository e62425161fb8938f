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
