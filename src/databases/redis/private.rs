//! Private servers: one that keeps the template's image, and one for each copy in use. Only a whole
//! server keeps one test's `FLUSHALL` and `PUBLISH` from another.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::{build, empty};
use crate::backend::StopSignals;
use crate::config::{Engine, ServerUrl};
use crate::databases::error::{Error, Result};
use crate::databases::preparation::Preparation;
use crate::databases::private_server::{DATA, PrivateServer, Recipe};
use crate::databases::setup::SetupFile;
use crate::databases::slots::Slot;
use crate::resp::Client;

const SETTINGS: &str = "--port 0 --unixsocketperm 700 --databases 256 --appendonly no";

pub(super) struct Pool {
    program: PathBuf,
    key: String,
    state: PathBuf,
    template: PrivateServer,
}

/// One server of the pool, which no other test has meanwhile.
pub(super) struct Lease {
    pub url: ServerUrl,
    /// Whether it holds the template already. If not, it is empty.
    pub is_filled: bool,
    pub slot: Slot,
    _server: PrivateServer,
}

struct Server<'a> {
    program: &'a Path,
    template: Option<(&'a Preparation<'a>, &'a [SetupFile])>,
}

impl Recipe for Server<'_> {
    const STOP: StopSignals = StopSignals::KILL;

    fn initialise(&self, _: &Path) -> Option<Vec<OsString>> {
        None
    }

    fn serve(&self, folder: &Path) -> Vec<OsString> {
        let own = ["--save".into(), "".into(), "--unixsocket".into(), socket_in(folder).into()];
        let settings = SETTINGS.split(' ').map(OsString::from);
        [self.program.into()].into_iter().chain(settings).chain(own).collect()
    }

    fn is_ready(&self, folder: &Path) -> bool {
        url_of(folder)
            .is_ok_and(|url| Client::connect(&url).and_then(|mut it| it.call(&["PING"])).is_ok())
    }

    fn build(&self, folder: &Path) -> Result<()> {
        let Some((preparation, files)) = self.template else { return Ok(()) };
        let url = url_of(folder)?;
        build(preparation, files, &url, &image_in(folder))?;
        Ok(empty(&mut Client::connect(&url)?)?)
    }
}

impl Pool {
    pub fn open(preparation: &Preparation, files: &[SetupFile]) -> Result<Self> {
        let names = ["redis-server", "valkey-server"];
        let program = preparation.find_program(&names, &[], "redis-server or valkey-server")?;
        let key = preparation.key(files, SETTINGS, Some(&program))?;
        let recipe = Server { program: &program, template: Some((preparation, files)) };
        let template = PrivateServer::open(preparation, &key, &recipe)?;
        Ok(Self { program, key, state: preparation.state.clone(), template })
    }

    pub fn image(&self) -> PathBuf {
        image_in(&self.template.folder)
    }

    pub fn lease(&self) -> Result<Lease> {
        let slot = Slot::claim(&self.state)?;
        let [record, key_file] =
            ["running", "key"].map(|it| self.state.join(format!("slot-{}.{it}", slot.number)));
        let holds_template = fs::read_to_string(&key_file).is_ok_and(|key| key == self.key);
        fs::write(&key_file, &self.key).map_err(Error::at(&key_file))?;
        // Under another key it may be another program.
        if let Some(server) = PrivateServer::join(&record).filter(|_| holds_template) {
            let (url, is_filled) = (url_of(&server.folder)?, slot.was_untouched);
            let cleared = Client::connect(&url).and_then(|mut client| {
                client.call(&["SCRIPT", "FLUSH"])?;
                if is_filled { Ok(()) } else { empty(&mut client) }
            });
            // One that has died, or is caught in a script, is left to its warden.
            if cleared.is_ok() {
                return Ok(Lease { url, is_filled, slot, _server: server });
            }
        }
        let _ = fs::remove_file(&record);
        let server = PrivateServer::empty()?;
        server.serve(&Server { program: &self.program, template: None })?;
        fs::write(&record, &*server.folder.to_string_lossy()).map_err(Error::at(&record))?;
        Ok(Lease { url: url_of(&server.folder)?, is_filled: false, slot, _server: server })
    }
}

fn socket_in(folder: &Path) -> PathBuf {
    folder.join("redis.sock")
}

fn image_in(folder: &Path) -> PathBuf {
    folder.join(DATA).join("image")
}

fn url_of(folder: &Path) -> Result<ServerUrl> {
    let url = ServerUrl::parse(Engine::Redis, "unix:///socket");
    let mut url = url.map_err(Error::engine("cannot name the server"))?;
    url.host = socket_in(folder).to_string_lossy().into_owned();
    Ok(url)
}
