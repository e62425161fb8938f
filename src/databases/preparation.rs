//! What an engine is given to prepare a template from.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;
use std::{env, fs};

use walkdir::{DirEntry, WalkDir};

use super::engine::Access;
use super::error::{Error, Result};
use super::setup::SetupFile;
use crate::audit;
use crate::config::{Config, Database, DatabaseEngine, Environment, ServerUrl, Source};

/// Folders in which no program keeps its migrations.
const BUILT_FOLDERS: [&str; 3] = ["__pycache__", "node_modules", "target"];

pub(crate) struct Preparation<'a> {
    pub database: &'a Database,
    pub config: &'a Config,
    pub environment: &'a Environment,
    /// This database's own, for caches and locks. It outlives the run.
    pub state: PathBuf,
    /// Private and gone with the run: for snapshots, and for copies that are files.
    pub store: PathBuf,
    /// Runs `setup_command`, if there is one, guarded and with this standing in for its database.
    pub run_setup_command: &'a dyn Fn(Access) -> Result<()>,
}

impl Preparation<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        self.environment.text(name)
    }

    pub(super) fn setup_files(&self) -> Result<Vec<SetupFile>> {
        let is_redis = self.database.engine == DatabaseEngine::Redis;
        SetupFile::read_all(&self.database.setup, if is_redis { "redis" } else { "sql" })
    }

    /// What `copy_of` names.
    pub(super) fn source(&self) -> Option<&Source> {
        self.config.source(self.database.copy_of.as_ref()?).ok()
    }

    /// The audit's login to what `copy_of` names, if that is a server.
    pub(super) fn source_url(&self) -> Result<Option<ServerUrl>> {
        let url = |source| audit::url_of(source, &|name| self.variable(name));
        Ok(self.source().map(url).transpose()?)
    }

    /// `None` if it runs on a private server. It refuses a server that holds audited data.
    pub(super) fn scratch_server(&self) -> Result<Option<ServerUrl>> {
        let env = |name: &str| self.variable(name);
        let Some(url) = self.database.server_url(&env)? else { return Ok(None) };
        let is_there = |source: &&Source| source.url(&env).is_ok_and(|it| it.shares_server(&url));
        match self.config.sources.iter().find(is_there) {
            Some(source) => Err(Error::ServerIsAudited(source.name().to_owned())),
            None => Ok(Some(url)),
        }
    }

    /// The start of every name that this database has on a scratch server. Other machines and
    /// projects, which cannot see our locks, get another.
    pub(super) fn name_prefix(&self) -> String {
        let machine = fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let owner = [&machine, self.state.as_os_str().as_encoded_bytes()].concat();
        format!("dry_test_{:.8}", blake3::hash(&owner).to_hex().as_str())
    }

    /// Real data is copied anew for each run, and is never kept.
    pub(super) fn is_cacheable(&self) -> bool {
        self.database.copy_of.is_none()
    }

    /// Eight characters that change whenever the template would. `engine` is whatever else it
    /// depends on, such as the engine's own SQL; `program` is the server's.
    pub(super) fn key(
        &self,
        files: &[SetupFile],
        engine: &str,
        program: Option<&Path>,
    ) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        let mut add = |part: &[u8]| _ = hasher.update(&part.len().to_le_bytes()).update(part);
        [env!("CARGO_PKG_VERSION"), engine].iter().for_each(|part| add(part.as_bytes()));
        files.iter().for_each(|file| add(file.text.as_bytes()));
        program.iter().for_each(|program| add(stamp(program).as_bytes()));
        if let Some(command) = &self.database.setup_command {
            add(format!("{command:?} {:?}", self.config.defaults.env).as_bytes());
            // Nothing says which of them the command reads.
            for file in project_files(&self.database.base) {
                add(stamp(&file).as_bytes());
            }
        }
        if let Some(source) = &self.database.copy_of {
            static PROCESS: LazyLock<String> =
                LazyLock::new(|| format!("{} {:?}", std::process::id(), SystemTime::now()));
            let run = self.variable("NEXTEST_RUN_ID").unwrap_or_else(|| PROCESS.clone());
            add(format!("{source} {run}").as_bytes());
        }
        Ok(hasher.finalize().to_hex()[..8].to_owned())
    }

    /// The first of `names` on `PATH`, or else in the last folder that matches one of the `usual`
    /// patterns, where packages put what is not on `PATH`.
    pub(super) fn find_program(
        &self,
        names: &[&'static str],
        usual: &[&str],
        package: &'static str,
    ) -> Result<PathBuf> {
        let path = self.environment.get("PATH").unwrap_or_default();
        let usual = usual.iter().filter_map(|pattern| glob::glob(pattern).ok()).flat_map(|found| {
            let mut folders: Vec<_> = found.flatten().collect();
            // By length first, so that version 15 comes before 9.
            folders.sort_by_key(|it| std::cmp::Reverse((it.as_os_str().len(), it.clone())));
            folders
        });
        let mut programs = (env::split_paths(path).filter(|it| it.is_absolute()).chain(usual))
            .flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        programs.find(|it| it.is_file()).ok_or(Error::NoProgram { program: names[0], package })
    }
}

fn stamp(file: &Path) -> String {
    let state = file.metadata().ok().map(|found| (found.len(), found.modified().ok()));
    format!("{file:?} {state:?}")
}

/// Without hidden folders, caches and virtual environments.
fn project_files(base: &Path) -> impl Iterator<Item = PathBuf> {
    let is_built = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_marked =
            || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|it| entry.path().join(it).exists());
        entry.file_type().is_dir()
            && (name.starts_with('.') || BUILT_FOLDERS.contains(&&*name) || is_marked())
    };
    let walk = WalkDir::new(base).min_depth(1).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(move |entry| !is_built(entry)).flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(DirEntry::into_path)
}
