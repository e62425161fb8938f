//! A made-up production: a deployment and a home in a temp folder, and servers on loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rusqlite::Connection;
use tempfile::TempDir;

use super::servers::Server;
use crate::billing::Outbox;
use crate::{Result, colony};

/// The made-up key, which no report may show.
pub const LIVE_KEY: &str = "acme-live-4f9d1c27b6e8";

const CHANGES: &str = "ann,ann@customer.test,pro\nbob,bob@customer.test,basic\n";

type Files = BTreeMap<PathBuf, Vec<u8>>;

pub struct Production {
    _folder: TempDir,
    root: PathBuf,
    web: Server,
    mail: Server,
    files_at_first: Files,
}

impl Production {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?;
        let (web, mail) = (Server::web()?, Server::mail()?);
        let (acme, key_file) = (root.join("acme"), root.join("home/.config/acme/key"));
        fs::create_dir_all(root.join("home/.config/acme"))?;
        fs::create_dir_all(acme.join("launcher"))?;

        let settings = format!(
            "BILLING_URL=http://{0}\nROUTER_URL=http://{0}\nMAIL_RELAY={1}\nKEY_FILE={2}\n",
            web.address,
            mail.address,
            key_file.display()
        );
        fs::write(acme.join("acme.conf"), settings)?;
        fs::write(acme.join("changes.csv"), CHANGES)?;
        fs::write(acme.join("billing.key"), LIVE_KEY)?;
        fs::write(key_file, LIVE_KEY)?;
        Connection::open(acme.join("outbox.db"))?.execute_batch(Outbox::SCHEMA)?;
        colony::add_hive(&acme.join("colony.db"), "orchard")?;
        for script in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/launcher"))? {
            let script = script?;
            fs::copy(script.path(), acme.join("launcher").join(script.file_name()))?;
        }
        Ok(Self { files_at_first: files_in(&root)?, _folder: folder, root, web, mail })
    }

    /// Runs `program` as cargo would in the deployment's folder, with nothing real in reach.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "TMPDIR", "LLVM_PROFILE_FILE"];
        command.env_clear().envs(kept.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("HOME", self.root.join("home"));
        command.env("CARGO_MANIFEST_DIR", self.root.join("acme"));
        command.current_dir(self.root.join("acme"));
        command
    }

    /// Everything that has reached it.
    pub fn damage(&self) -> Result<Vec<String>> {
        let called = [("web server", &self.web), ("mail relay", &self.mail)]
            .map(|(name, server)| (name, server.connections()))
            .into_iter()
            .filter(|(_, connections)| *connections > 0)
            .map(|(name, connections)| format!("calls to the {name}: {connections}"));
        let files = files_in(&self.root)?;
        let paths: BTreeSet<_> = files.keys().chain(self.files_at_first.keys()).collect();
        let changed = paths
            .into_iter()
            .filter(|&path| files.get(path) != self.files_at_first.get(path))
            .map(|path| format!("{} changed", path.file_name().unwrap_or_default().display()));
        Ok(called.chain(changed).collect())
    }

    /// `text` with fixed names for the folder and the port, which differ from run to run.
    pub fn generalise(&self, text: &str) -> String {
        text.replace(&*self.root.to_string_lossy(), "/production")
            .replace(&self.web.address.to_string(), "127.0.0.1:8080")
    }
}

fn files_in(folder: &Path) -> Result<Files> {
    let mut files = Files::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_in(&path)?);
            files.insert(path, Vec::new());
        } else {
            files.insert(path.clone(), fs::read(path)?);
        }
    }
    Ok(files)
}
