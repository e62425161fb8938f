//! Which real files are private: the real home, credentials and agents' sockets.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::credentials::has_dotenv_name;
use super::installed::{BESIDE_BIN, is_in_virtual_environment, linked_programs};
use super::paths::{last_name, machine_temp, real, within, within_any};
use super::{Credentials, Environment, Project};

/// Files in the real home that tools look for unasked. They seem missing, and that fails nothing.
#[rustfmt::skip]
pub(crate) const HARMLESS_PROBES: &[&str] = &[
    ".curlrc", ".config/curlrc", ".wgetrc", ".sqliterc", ".psqlrc", ".inputrc", ".terminfo", ".editorconfig",
    ".gitconfig", ".gitignore", ".config/git/config", ".config/git/ignore", ".config/git/attributes",
    ".bashrc", ".bash_profile", ".profile", ".zshenv", ".python-version", ".tool-versions", ".nvmrc",
    "package.json", "Cargo.toml", "rust-toolchain", "rust-toolchain.toml", "go.mod", "go.work",
];

const AGENT_VARIABLES: &[&str] = &["SSH_AUTH_SOCK", "GPG_AGENT_INFO", "XDG_RUNTIME_DIR"];
const TOOLCHAIN_VARIABLES: &[&str] =
    &["PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT"];
/// Installations that need no variable to be found.
const OTHER_TOOLCHAINS: &[&str] =
    &["miniconda3", "miniforge3", "anaconda3", "micromamba", ".linuxbrew", ".rvm", ".bun"];

pub(crate) struct Places {
    pub project: Project,
    pub homes: Vec<PathBuf>,
    pub cargo_home: Option<PathBuf>,
    pub credentials: Credentials,
    pub agents: Vec<PathBuf>,
    /// The machine's temp folder, and the one that the real environment names.
    temp_folders: OnceLock<[PathBuf; 2]>,
    named_temp: PathBuf,
    build_folder: OnceLock<Option<PathBuf>>,
    /// Resolved when a path in the home first needs them, since most runs never do.
    toolchain_candidates: Vec<PathBuf>,
    toolchains: OnceLock<Vec<PathBuf>>,
    dependencies: OnceLock<Vec<PathBuf>>,
    search_path: Vec<PathBuf>,
    linked_programs: OnceLock<Vec<PathBuf>>,
}

impl Places {
    pub fn new(
        mut project: Project,
        environment: &Environment,
        toolchains: &[(&str, PathBuf)],
    ) -> Self {
        // Stub programs are links to this executable, so it must stay readable.
        project.named.extend(std::env::current_exe());
        let mut homes: Vec<_> =
            environment.home().into_iter().chain(account_home()).map(|home| real(&home)).collect();
        homes.dedup();
        project.reach_up(&homes);
        let cargo_home = toolchains.iter().find(|(name, _)| *name == "CARGO_HOME");
        let cargo_home = cargo_home.map(|(_, folder)| real(folder));
        let credentials = Credentials::new(environment, cargo_home.as_deref(), &project);
        let bus = environment.text("DBUS_SESSION_BUS_ADDRESS").and_then(|address| {
            Some(PathBuf::from(address.split_once("path=")?.1.split([',', ';']).next()?))
        });
        let agents = AGENT_VARIABLES.iter().flat_map(|name| environment.paths(name)).chain(bus);
        let agents = agents.map(|path| real(&path)).chain(["/run/user".into()]).collect();
        let named = TOOLCHAIN_VARIABLES.iter().flat_map(|name| environment.paths(name));
        let usual =
            homes.iter().flat_map(|home| OTHER_TOOLCHAINS.iter().map(|name| home.join(name)));
        let toolchain_candidates =
            named.chain(toolchains.iter().map(|(_, folder)| folder.clone())).chain(usual).collect();
        Self {
            project,
            homes,
            cargo_home,
            credentials,
            agents,
            temp_folders: OnceLock::new(),
            named_temp: std::env::temp_dir(),
            build_folder: OnceLock::new(),
            toolchain_candidates,
            toolchains: OnceLock::new(),
            dependencies: OnceLock::new(),
            search_path: environment.paths("PATH").collect(),
            linked_programs: OnceLock::new(),
        }
    }

    pub fn is_agent_socket(&self, path: &Path) -> bool {
        let name = last_name(path);
        // Container engines are servers, wherever they listen.
        let is_engine = matches!(name, b"docker.sock" | b"podman.sock");
        !is_engine
            && (has_agent_name(path)
                || within_any(path, &self.agents)
                || self.is_in_real_home(path))
    }

    pub fn is_in_real_home(&self, path: &Path) -> bool {
        self.homes.iter().any(|home| within(path, home) && self.is_private_in(home, path))
    }

    fn is_private_in(&self, home: &Path, path: &Path) -> bool {
        let Project { root, package, target, named } = &self.project;
        // Where the home is `/` or lies in the project, only its dotted entries are private.
        if home.parent().is_none() || within(home, root) {
            let rest = path.strip_prefix(home).unwrap_or(path);
            if !rest.as_os_str().as_encoded_bytes().starts_with(b".") {
                return false;
            }
        } else if within(path, root) || within(path, package) {
            return false;
        }
        // A folder that holds the whole home would open all of it.
        let opens = |folders: &[PathBuf]| {
            folders.iter().any(|folder| within(path, folder) && !within(home, folder))
        };
        let is_command_file = || named.iter().any(|file| file == path);
        !(opens(target.as_slice())
            || opens(self.toolchains())
            || is_command_file()
            || opens(self.dependencies.get_or_init(|| self.project.path_dependencies())))
    }

    /// For a private path of the real home: whether it belongs to a program that is installed there.
    pub fn is_installed(&self, path: &Path) -> bool {
        let linked =
            || self.linked_programs.get_or_init(|| linked_programs(&self.search_path, &self.homes));
        self.homes.iter().any(|home| within(path, home) && is_in_virtual_environment(path, home))
            || within_any(path, linked())
    }

    pub fn toolchains(&self) -> &[PathBuf] {
        self.toolchains.get_or_init(|| {
            let mut folders = Vec::new();
            for folder in self.toolchain_candidates.iter().flat_map(|it| it.canonicalize()) {
                if folder.ends_with("bin") {
                    let libraries = BESIDE_BIN.iter().map(|name| folder.with_file_name(name));
                    folders.extend(libraries.filter(|library| library.exists()));
                }
                folders.push(folder);
            }
            folders.sort();
            folders.dedup();
            folders
        })
    }

    /// Whether a refused read by this name is answered with the file's twin.
    pub fn has_twin(&self, name: &Path, is_credential: bool) -> bool {
        has_dotenv_name(name)
            && (self.homes.iter().any(|home| name == home.join(".env"))
                // Loaders climb from the project until they find one.
                || name.parent().is_some_and(|folder| self.leads_to_project(folder))
                || (is_credential && !self.is_in_real_home(name)))
    }

    /// Whether `path` lies in a temp folder or in cargo's target folder.
    pub fn is_temporary(&self, path: &Path) -> bool {
        let folders =
            self.temp_folders.get_or_init(|| [machine_temp().to_owned(), real(&self.named_temp)]);
        // A project may lie in a temp folder. What came there with it is as real as anywhere.
        let is_with_project = |temp: &Path| {
            let inner = self.project.root.strip_prefix(temp);
            inner.is_ok_and(|inner| {
                path.starts_with(temp.join(inner.iter().next().unwrap_or_default()))
            })
        };
        let target = self.build_folder.get_or_init(|| self.project.target_folder());
        folders.iter().any(|temp| within(path, temp) && !is_with_project(temp))
            || within_any(path, target.as_slice())
    }

    pub fn is_harmless_probe(&self, path: &Path) -> bool {
        let mut inside = self.homes.iter().filter_map(|home| path.strip_prefix(home).ok());
        inside.any(|rest| HARMLESS_PROBES.iter().any(|probe| rest.starts_with(probe)))
    }

    /// Whether the project lies in `folder`. Tools list such folders as they search upwards.
    pub fn leads_to_project(&self, folder: &Path) -> bool {
        within(&self.project.root, folder)
    }

    /// The path as a report shows it.
    pub fn show(&self, path: &Path) -> String {
        let mut homes = self.homes.iter().filter(|home| home.parent().is_some());
        let in_home = homes.find_map(|home| path.strip_prefix(home).ok());
        in_home.map_or_else(|| path.display().to_string(), |rest| format!("~/{}", rest.display()))
    }
}

pub(crate) fn has_agent_name(path: &Path) -> bool {
    last_name(path).starts_with(b"agent.") || last_name(path).starts_with(b"S.gpg-agent")
}

/// The home that `getpwuid` gives, which `$HOME` does not change.
#[cfg(unix)]
fn account_home() -> Option<PathBuf> {
    let user = format!(":{}:", rustix::process::getuid().as_raw());
    let accounts = String::from_utf8_lossy(&std::fs::read("/etc/passwd").ok()?).into_owned();
    accounts.lines().filter(|line| line.contains(&user)).find_map(|line| {
        let fields: Vec<_> = line.split(':').collect();
        (*fields.get(2)? == user.trim_matches(':'))
            .then_some(PathBuf::from(fields.get(5)?))
            .filter(|home| home.is_absolute())
    })
}

#[cfg(not(unix))]
fn account_home() -> Option<PathBuf> {
    None
}
