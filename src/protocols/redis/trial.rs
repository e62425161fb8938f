//! Finds out whether a script tries to write to a real server.
//!
//! The server stops the write, since scripts are only ever sent in their `_RO` forms. But a script
//! can swallow that error. So it is first run on a connection of its own, in one transaction with
//! two readings of the server's count of each command.

use std::collections::HashMap;

use super::judge::Refusal;
use crate::resp::{Client, Commands, Error, Info, Kind};

/// `None` if the script only reads. It must be in its `_RO` form.
pub(super) fn refusal(
    client: &mut Client,
    commands: &Commands,
    database: u32,
    script: &[Vec<u8>],
) -> Result<Option<Refusal>, Error> {
    // Some logins may not select, and then they are in database 0 like the client.
    client.send(&["SELECT", &database.to_string()]);
    client.send(&["MULTI"]);
    client.send(&["INFO", "commandstats"]);
    client.send(script);
    client.send(&["INFO", "commandstats"]);
    client.send(&["EXEC"]);
    client.skip()?;
    for _ in 0..4 {
        client.receive()?.checked()?;
    }
    if client.receive_list_length()? != 3 {
        return Err(Error::Malformed);
    }
    let before = Info::new(client.receive()?)?;
    let error = client.skip()?;
    let after = Info::new(client.receive()?)?;

    let before: HashMap<_, _> = before.entries().collect();
    let mut tried = Vec::new();
    for (entry, counts) in after.entries() {
        let Some(name) = entry.strip_prefix("cmdstat_") else { continue };
        let has_risen = |counter| {
            count(counts, counter) != before.get(entry).map_or("0", |old| count(old, counter))
        };
        let is_read = matches!(commands.kind_by_name(name), Kind::Read | Kind::Script);
        if !is_read && (has_risen("calls") || has_risen("rejected_calls")) {
            tried.push(name.to_owned());
        }
    }
    if !tried.is_empty() {
        tried.sort();
        return Ok(Some(Refusal::script_calls(&tried)));
    }
    let says_so = error.is_some_and(|error| {
        error.contains("script with write flag") || error.contains("from read-only scripts")
    });
    Ok(says_so.then_some(Refusal::ScriptWrites))
}

/// One counter of a line such as `calls=2,usec=9,rejected_calls=0`.
fn count<'a>(counts: &'a str, counter: &str) -> &'a str {
    counts.split(',').find_map(|pair| pair.strip_prefix(counter)?.strip_prefix('=')).unwrap_or("0")
}
