//! How PostgreSQL runs as a private server.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::build::{USUAL_FOLDERS, build};
use super::server::{Server, failed};
use crate::backend::StopSignals;
use crate::config::paths::real;
use crate::config::{Endpoint, Engine, ServerUrl};
use crate::databases::error::Result;
use crate::databases::preparation::Preparation;
use crate::databases::private_server::{DATA, Recipe};
use crate::databases::setup::SetupFile;

const SUPERUSER: &str = "dry_test_admin";

/// Nothing here has to survive a crash, and nothing may be left outside the folder.
const SETTINGS: &str = "listen_addresses= max_connections=500 timezone=UTC lc_messages=C \
    fsync=off full_page_writes=off synchronous_commit=off wal_level=minimal max_wal_senders=0 \
    autovacuum=off jit=off dynamic_shared_memory_type=mmap restart_after_crash=off";

pub(super) struct Private<'a> {
    pub initdb: PathBuf,
    pub preparation: &'a Preparation<'a>,
    pub files: &'a [SetupFile],
}

impl<'a> Private<'a> {
    pub fn find(preparation: &'a Preparation<'a>, files: &'a [SetupFile]) -> Result<Self> {
        let initdb =
            preparation.find_program(&["initdb"], USUAL_FOLDERS, "the package postgresql")?;
        Ok(Self { initdb: real(&initdb), preparation, files })
    }
}

/// Its socket lies in a folder that nobody else can enter, so it asks for no password.
pub(super) fn server_in(folder: &Path) -> Server {
    let admin = ServerUrl::of_socket(Engine::Postgres, folder, SUPERUSER);
    let admin = ServerUrl { database: Some("postgres".into()), ..admin };
    Server { admin, template: "dry_test".into(), is_private: true }
}

impl Recipe for Private<'_> {
    /// `SIGINT` and `SIGQUIT`. After `SIGKILL` it would leave shared memory behind.
    const STOP: StopSignals = StopSignals { cleanly: 2, at_once: 3 };

    fn initialise(&self, folder: &Path) -> Option<Vec<OsString>> {
        let options =
            "--auth=trust --encoding=UTF8 --locale=C.UTF-8 --no-sync --wal-segsize=1 --username";
        let options = options.split(' ').chain([SUPERUSER]).map(OsString::from);
        Some(
            [self.initdb.clone().into()]
                .into_iter()
                .chain(options)
                .chain([folder.join(DATA).into()])
                .collect(),
        )
    }

    fn serve(&self, folder: &Path) -> Vec<OsString> {
        let program = self.initdb.with_file_name("postgres");
        let places =
            [program.into(), "-D".into(), folder.join(DATA).into(), "-k".into(), folder.into()];
        let settings = SETTINGS.split(' ').flat_map(|setting| ["-c", setting]).map(OsString::from);
        places.into_iter().chain(settings).collect()
    }

    /// A login would cost each process of a nextest run several milliseconds.
    fn is_ready(&self, folder: &Path) -> bool {
        let state = fs::read_to_string(folder.join(DATA).join("postmaster.pid"));
        // A server that is killed leaves that file behind.
        state.is_ok_and(|state| state.trim_end().ends_with("ready"))
            && match server_in(folder).admin.endpoint() {
                #[cfg(unix)]
                Endpoint::Unix(path) => std::os::unix::net::UnixStream::connect(path).is_ok(),
                _ => false,
            }
    }

    fn build(&self, folder: &Path) -> Result<()> {
        let server = server_in(folder);
        // Dumps and migrations take it for granted.
        let role = server.connect()?.batch_execute("CREATE ROLE postgres");
        role.map_err(failed("cannot make its template"))?;
        build(&server, self.preparation, self.files)
    }
}
