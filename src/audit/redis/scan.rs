//! `SCAN` and its kin, which repeat items if the server shrinks a table meanwhile, as it does when
//! keys expire.

use std::path::Path;

use crate::audit::error::Result;
use crate::audit::spool::Spool;
use crate::audit::tally::{Keyed, Tally};
use crate::resp::{Client, Words};

/// Gives each of the items once, in bounded memory.
pub(super) struct Distinct<'a>(Tally<'a>);

impl<'a> Distinct<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self(Tally::new(folder))
    }

    pub fn add(&mut self, bytes: Vec<u8>) -> Result<()> {
        Ok(self.0.add(Keyed { bytes, key_length: 0 }, 1)?)
    }

    pub fn for_each(self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        Ok(self.0.finish(&mut |same| same.iter().for_each(|(item, _)| visit(&item.bytes)))?)
    }
}

/// Gives the names of the keys in the selected database, each once, `batch` at a time.
pub(crate) fn keys(
    client: &mut Client,
    folder: &Path,
    batch: usize,
    mut take: impl FnMut(&mut Client, Words) -> Result<()>,
) -> Result<()> {
    let (mut distinct, mut cursor) = (Distinct::new(folder), b"0".to_vec());
    loop {
        let [next, names] =
            client.call(&[&b"SCAN"[..], &cursor, b"COUNT", b"2000"])?.into_array()?;
        names.into_strings()?.into_iter().try_for_each(|name| distinct.add(name))?;
        cursor = next.into_bytes()?;
        if cursor == b"0" {
            break;
        }
    }
    let (mut spool, mut pushed) = (Spool::new(folder)?, Ok(()));
    distinct.for_each(|name| {
        if pushed.is_ok() {
            pushed = spool.push(name);
        }
    })?;
    let (end, spool) = (spool.end(), pushed.and(spool.finish())?);
    let mut names = spool.records(0..end)?;
    loop {
        let some: Words = names.by_ref().take(batch).collect::<std::io::Result<_>>()?;
        if some.is_empty() {
            return Ok(());
        }
        take(client, some)?;
    }
}
