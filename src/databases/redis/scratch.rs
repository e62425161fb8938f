//! A scratch server. Numbered databases share `FLUSHALL`, functions and channels, so they cannot keep
//! tests apart. Tests take turns at the whole server instead, and only if nobody else uses it.

use std::thread;
use std::time::{Duration, Instant};

use super::{OWN_NAME, client_names, empty};
use crate::config::ServerUrl;
use crate::databases::error::{Error, Result};
use crate::resp::{self, Client};

/// The client of this name has the turn. It ends with the connection, on whatever machine that was.
const HOLDER: &str = "dry-test-holder";
/// How long others may stay connected. A health check comes and goes sooner.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("it holds keys or functions; if a killed run left them, send it FLUSHALL")]
    NotEmpty,
    #[error("another program is connected to it, and could act on what the tests write")]
    InUse,
    #[error("the database {0} has it too")]
    Shared(String),
}

impl From<Unusable> for Error {
    fn from(cause: Unusable) -> Self {
        Self::engine("its `server` must be a Redis for these tests alone")(cause)
    }
}

/// The whole server, which was empty and is emptied again on drop.
pub(super) struct Turn(Client);

impl Turn {
    pub fn wait(url: &ServerUrl) -> Result<Self> {
        let mut client = Client::connect(url)?;
        while !take_if_free(&mut client)? {
            thread::sleep(Duration::from_millis(10));
        }
        let started = Instant::now();
        while has_strangers(&mut client)? {
            if started.elapsed() > PATIENCE {
                return Err(Unusable::InUse.into());
            }
            thread::sleep(Duration::from_millis(10));
        }
        let has_functions = !client.call(&["FUNCTION", "LIST"])?.into_list()?.is_empty();
        if has_functions || !client.info()?.databases().is_empty() {
            return Err(Unusable::NotEmpty.into());
        }
        Ok(Self(client))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // If this fails, the next test finds keys and says so.
        let _ = empty(&mut self.0);
    }
}

fn take_if_free(client: &mut Client) -> std::result::Result<bool, resp::Error> {
    let is_taken = |list| Ok::<_, resp::Error>(client_names(list)?.iter().any(|it| it == HOLDER));
    client.call(&["CLIENT", "SETNAME", OWN_NAME])?;
    if is_taken(client.call(&["CLIENT", "LIST"])?)? {
        return Ok(false);
    }
    for command in [&["MULTI"][..], &["CLIENT", "LIST"], &["CLIENT", "SETNAME", HOLDER]] {
        client.call(command)?;
    }
    let [before, _] = client.call(&["EXEC"])?.into_array()?;
    Ok(!is_taken(before)?)
}

/// Whether a client is connected that is not the harness's own.
pub(super) fn has_strangers(client: &mut Client) -> Result<bool> {
    let names = client_names(client.call(&["CLIENT", "LIST"])?)?;
    Ok(names.iter().any(|name| name != OWN_NAME && name != HOLDER))
}
