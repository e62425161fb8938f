//! `SCAN` and its kin repeat items if the server shrinks a table meanwhile, as it does when
//! keys expire.

use std::path::Path;

use crate::audit::error::Result;
use crate::audit::tally::{Keyed, Surplus, Tally};

/// Gives each of the items once, in bounded memory.
pub(super) struct Distinct<'a>(Tally<'a>);

impl<'a> Distinct<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self(Tally::new(folder))
    }

    pub fn add(&mut self, bytes: Vec<u8>) -> Result<()> {
        Ok(self.0.add(Keyed { bytes, key_length: 0 }, 1)?)
    }

    /// Also says of each item whether it was added again.
    pub fn for_each(self, mut visit: impl FnMut(&[u8], bool)) -> Result<()> {
        let mut each = |same: &[Surplus]| {
            same.iter().for_each(|(item, times)| visit(&item.bytes, *times > 1));
        };
        Ok(self.0.finish(&mut each)?)
    }
}
