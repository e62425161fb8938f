//! Set-up files: a command on each line, as `redis-cli` reads them, and comments after `#`.

use crate::config::ServerUrl;
use crate::databases::error::Result;
use crate::databases::setup::SetupFile;
use crate::resp::{Client, Commands, Kind, Reply, split};

/// On a connection of its own, so that every file starts in database 0.
pub(super) fn run(file: &SetupFile, url: &ServerUrl) -> Result<()> {
    let (commands, mut client) = (Commands::of(url)?, Client::connect(url)?);
    let (mut offsets, mut end) = (Vec::new(), 0);
    for line in file.text.split_inclusive('\n') {
        let offset = end;
        end += line.len();
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        let words = split(line.as_bytes());
        let words = words.ok_or_else(|| file.error_at(offset, "its quotes are unbalanced"))?;
        if commands.kind_of(&words) == Kind::ServerWide {
            let statement = commands.statement(&words);
            return Err(file.error_at(offset, format!("{statement} is about the whole server")));
        }
        client.send(&words);
        offsets.push(offset);
    }
    // The commands of an open transaction, whose replies come with that of `EXEC`.
    let mut queued = Vec::new();
    for offset in offsets {
        let replies = match client.receive().map_err(|error| file.error_at(offset, error))? {
            Reply::Bytes(status) if status == b"QUEUED" => {
                queued.push(offset);
                continue;
            }
            Reply::List(replies) => std::mem::take(&mut queued).into_iter().zip(replies).collect(),
            reply => {
                queued.clear();
                vec![(offset, reply)]
            }
        };
        for (offset, reply) in replies {
            reply.checked().map_err(|error| file.error_at(offset, error))?;
        }
    }
    match client.call(&["PING"])? == Reply::Bytes(b"PONG".into()) {
        true => Ok(()),
        false => Err(file.error_at(end.saturating_sub(1), "the file ends inside a MULTI")),
    }
}
