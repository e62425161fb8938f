//! What holds for the whole life of one supervisor.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, io};

use super::error::{Error, context};
use super::sorted::Sorted;
use crate::backend::{self, Site};
use crate::config::cargo_config::variable_names;
use crate::config::{
    Config, Environment, Granted, Places, Project, StubsFiles, Tooling, Variables,
};
use crate::databases::Templates;
use crate::model::TestName;
use crate::protocols;
use crate::scratch::RunFolder;
use crate::secret::{Redactor, looks_secret};

/// Names the file that TLS clients take their roots from.
pub(super) const TRUST_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
];

pub(crate) struct Run {
    pub environment: Environment,
    pub config: Config,
    /// The real paths of `--json` and `--junit`. They are no part of the project.
    pub reports: OnceLock<Vec<PathBuf>>,
    pub(super) site: Site,
    pub(super) sorted: Sorted,
    pub(super) given_to_sealed: OnceLock<Variables>,
    /// The granted files whose secrets the redactor knows.
    pub(super) learnt_files: Mutex<HashSet<PathBuf>>,
    pub(super) sinks: Arc<protocols::Shared>,
    pub(super) stubs_files: StubsFiles,
    pub(super) templates: Templates,
    /// The sources of `query` grants whose login has been tried.
    pub(super) reached_sources: Mutex<HashSet<String>>,
    /// The grants of the sealed process, which hold for as long as it runs.
    pub(super) sealed_grants: OnceLock<Granted>,
    /// Whether earlier runs have left workspaces of failed tests.
    pub(super) has_old_copies: OnceLock<bool>,
    redactor: OnceLock<Arc<Redactor>>,
    #[cfg(feature = "tls")]
    pub(super) trust: OnceLock<io::Result<()>>,
}

impl Run {
    /// `fallback` is the package's folder if cargo has not named it.
    pub fn of_test_binary(binary: &Path, fallback: &Path) -> Result<Arc<Self>, Error> {
        let environment = Environment::current();
        let package = environment.path("CARGO_MANIFEST_DIR").unwrap_or_else(|| fallback.to_owned());
        let mut project = Project::of_test_binary(&package, binary);
        project.target = project.target.or_else(|| environment.path("CARGO_TARGET_DIR"));
        let config =
            Config::find(&project.package, Some(&project.root), environment.home().as_deref())?;
        Self::new(environment, project, config, true)
    }

    /// `project` finds the project of `command` from the current folder.
    #[cfg(feature = "cli")]
    pub fn of_command(
        command: &[OsString],
        project: fn(PathBuf, &[OsString]) -> Project,
    ) -> Result<Arc<Self>, Error> {
        let environment = Environment::current();
        let current = env::current_dir().map_err(context("cannot find the current folder"))?;
        let config = Config::find(&current, None, environment.home().as_deref())?;
        Self::new(environment, project(current, command), config, false)
    }

    fn new(
        mut environment: Environment,
        project: Project,
        config: Config,
        is_test_binary: bool,
    ) -> Result<Arc<Self>, Error> {
        let executable = env::current_exe().map_err(context("cannot find this executable"))?;
        let toolchains = environment.toolchains();
        // Absolute, or each test would leave its coverage profile in its workspace.
        let profile_pattern = project
            .package
            .join(environment.get("LLVM_PROFILE_FILE").unwrap_or("default_%m_%p.profraw".as_ref()));

        let cargo_home = toolchains.iter().find(|(name, _)| *name == "CARGO_HOME");
        let from_cargo = match is_test_binary {
            true => variable_names(&project.package, cargo_home.map(|(_, folder)| folder.clone())),
            false => HashSet::new(),
        };
        let sorted = Sorted::of(&environment, &from_cargo, &config);
        let mut variables: Variables = Vec::with_capacity(64);
        let mut set = |name: &str, value: OsString| variables.push((name.into(), value));
        // These two tools would otherwise write caches into the project.
        set("PYTHONDONTWRITEBYTECODE", "1".into());
        set("GIT_OPTIONAL_LOCKS", "0".into());
        if is_test_binary {
            set("INSTA_WORKSPACE_ROOT", project.root.clone().into());
            set("CARGO_MANIFEST_DIR", project.package.clone().into());
        }
        for (name, value) in &sorted.listed {
            set(&name.to_string_lossy(), value.clone());
        }
        toolchains.iter().for_each(|(name, folder)| set(name, folder.into()));
        set("LLVM_PROFILE_FILE", profile_pattern.clone().into());

        let places = Places::new(project, &environment, &toolchains);
        let tooling =
            Arc::new(Tooling::new(&places, &environment, &profile_pattern, is_test_binary));
        sorted.credentials.iter().chain(&sorted.decoys).for_each(|name| environment.forget(name));
        let folder = RunFolder::create().map_err(Error::RunFolder)?;
        Ok(Arc::new(Self {
            site: Site { places: Arc::new(places), tooling, folder, executable, variables },
            sinks: Arc::new(protocols::Shared::new()),
            environment,
            config,
            reports: OnceLock::new(),
            sorted,
            given_to_sealed: OnceLock::new(),
            learnt_files: Mutex::default(),
            stubs_files: StubsFiles::default(),
            templates: Templates::default(),
            reached_sources: Mutex::default(),
            sealed_grants: OnceLock::new(),
            has_old_copies: OnceLock::new(),
            redactor: OnceLock::new(),
            #[cfg(feature = "tls")]
            trust: OnceLock::new(),
        }))
    }

    /// Gets ready to run guarded jobs without a seal. It fails unless the process has one thread.
    pub fn open(&self) -> Result<(), Error> {
        Ok(backend::open(&self.site.variables, &self.site.folder)?)
    }

    /// Ends whatever still runs, and removes every scratch folder.
    pub fn close(&self) {
        self.templates.close();
        backend::close(&self.site.folder);
        self.site.folder.remove();
    }

    pub(super) fn granted(&self, test: Option<&TestName>) -> Granted {
        self.config.grants.iter().filter(|grant| grant.reaches(test)).collect()
    }

    /// Knows every secret of the real environment.
    pub fn redactor(&self) -> &Arc<Redactor> {
        self.redactor.get_or_init(|| {
            let redactor = Redactor::new();
            let Sorted { decoys, credentials, .. } = &self.sorted;
            for name in decoys.iter().chain(credentials) {
                let value = self.environment.get(name).unwrap_or_default();
                // The path of a key file is no secret, and a report has to name it.
                if !(Path::new(value).is_absolute() && Path::new(value).exists()) {
                    self.learn_variable(&redactor, name, &value.to_string_lossy());
                }
            }
            Arc::new(redactor)
        })
    }

    /// For a variable that holds a secret.
    pub(super) fn learn_variable(&self, redactor: &Redactor, name: &str, value: &str) {
        let is_granted =
            || self.config.grants.iter().flat_map(|grant| &grant.env).any(|it| it == name);
        // These are hidden however short they are.
        if self.config.withholds(name) || (looks_secret(name) && is_granted()) {
            redactor.learn(value);
        }
        redactor.learn_variable(name, value);
    }

    /// The file starts empty, since making the authority takes longer than most tests.
    pub(super) fn trust_variables(&self) -> io::Result<Variables> {
        if !cfg!(feature = "tls") {
            return Ok(Vec::new());
        }
        std::fs::File::options().create(true).append(true).open(self.site.trust_file())?;
        Ok(TRUST_VARIABLES
            .iter()
            .map(|&name| (name.into(), self.site.trust_file().into()))
            .collect())
    }

    #[cfg(feature = "tls")]
    pub(super) fn write_roots(&self) -> io::Result<()> {
        const SYSTEM_ROOTS: [&str; 3] = [
            "/etc/ssl/certs/ca-certificates.crt",
            "/etc/pki/tls/certs/ca-bundle.crt",
            "/etc/ssl/cert.pem",
        ];
        let mut roots = self.sinks.authority_pem()?;
        // A granted host shows its real certificate.
        if self.config.grants.iter().any(|grant| !grant.connect.is_empty()) {
            let mut files = self
                .environment
                .path("SSL_CERT_FILE")
                .into_iter()
                .chain(SYSTEM_ROOTS.map(PathBuf::from));
            roots.extend(files.find_map(|file| std::fs::read_to_string(file).ok()));
        }
        std::fs::write(self.site.trust_file(), roots)
    }
}
