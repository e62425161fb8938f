//! Reads every key of the selected database, in the order of `SCAN`.

use std::path::Path;

use super::content::{Content, Key};
use crate::audit::error::Result;
use crate::resp::{Client, Scan, Words};

/// How many keys share a round trip.
const BATCH: usize = 500;

pub(super) type Batch = Vec<(Key, Content)>;

/// Gives `take` the keys that are `wanted`, some of them perhaps twice.
///
/// A batch is listed in one round trip, has its types read in the next and its content in the third,
/// while the server still has it in its processor's cache. `take` runs while the server is busy.
pub(super) fn read(
    client: &mut Client,
    folder: &Path,
    wanted: impl Fn(&[u8]) -> bool,
    mut take: impl FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let mut scan = Scan::new(BATCH);
    let (mut names, mut keys, mut read) = (Words::new(), Vec::<Key>::new(), Batch::new());
    while !(scan.is_over() && names.is_empty() && keys.is_empty()) {
        scan.send(client);
        client.flush()?;
        for name in &names {
            client.send(&[&b"PEXPIRETIME"[..], name]);
            client.send(&[&b"TYPE"[..], name]);
        }
        keys.iter().for_each(|key| key.ask_for_page(client, "0"));
        client.flush()?;
        take(read)?;
        let listed = scan.receive(client)?;
        let typed = receive_types(client, names)?;
        read = receive_contents(client, keys, folder)?;
        (names, keys) = (listed, typed);
        names.retain(|name| wanted(name));
    }
    take(read)
}

fn receive_types(client: &mut Client, names: Words) -> Result<Vec<Key>> {
    let mut keys = Vec::with_capacity(names.len());
    for name in names {
        let expires = Some(client.receive()?.into_number()?).filter(|&time: &i64| time >= 0);
        keys.push(Key { name, expires, kind: client.receive()?.into_bytes()? });
    }
    keys.retain(|key| key.kind != b"none");
    Ok(keys)
}

/// No later reply may be due, since a large key takes round trips of its own.
fn receive_contents(client: &mut Client, keys: Vec<Key>, folder: &Path) -> Result<Batch> {
    let small = keys.iter().map(|key| key.content_if_small(client.receive()?));
    let small = small.collect::<Result<Vec<_>>>()?;
    let whole = |(key, small): (Key, Option<Content>)| {
        let content = small.map_or_else(|| key.content(client, folder), Ok)?;
        Ok((key, content))
    };
    keys.into_iter().zip(small).map(whole).collect()
}
