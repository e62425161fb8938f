//! Which files hold credentials.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::SystemTime;

use super::check::syntax;
use super::paths::{last_name, real, within, within_any};
use super::{Environment, Project};
use crate::lock;
use crate::secret::{holds_private_key, looks_secret, secrets_in_file};

/// Credential files, whatever they hold.
#[rustfmt::skip]
pub(crate) const CREDENTIAL_NAMES: &[&str] = &[
    ".env", ".envrc", ".netrc", ".pgpass", ".my.cnf", ".git-credentials", ".pypirc", ".vault-token", ".dev.vars",
    "id_rsa", "id_ecdsa", "id_ed25519",
];

/// `.env.SUFFIX` and `SUFFIX.env` are no credential files for these.
pub(crate) const HARMLESS_ENV_SUFFIXES: &[&str] =
    &["example", "sample", "template", "dist", "test"];

/// A path that ends in one of these is a credential file if it holds a secret.
#[rustfmt::skip]
pub(crate) const SETTINGS_ENDINGS: &[&str] = &[
    ".env", "/.npmrc", "/.yarnrc", "/.yarnrc.yml", ".tfvars", ".tfvars.json", ".tfstate", ".tfstate.backup",
    "/.terraformrc", ".tfrc", ".tfrc.json", "/credentials", "/credentials.json", "/credentials.toml", "/credentials.yml",
    "/credentials.yaml", "/secrets.json", "/secrets.toml", "/secrets.yml", "/secrets.yaml", "/.secrets", "/auth.json",
    "/.aws/config", "/.docker/config.json", "/.dockercfg", "/.kube/config", "kubeconfig", "/.s3cfg", "/.boto",
    "/pip.conf", "/.sentryclirc", "/.pg_service.conf", "/.bundle/config", "/local.settings.json", "/master.key",
];

#[rustfmt::skip]
const CREDENTIAL_PATHS: &[&str] = &[
    "/run/secrets", "/var/run/secrets", "/run/credentials", "/run/keys", "/vault/secrets", "/mnt/secrets-store",
    "/etc/secrets", "/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/etc/mysql/debian.cnf",
];

/// Variables that hold the paths of credential files.
#[rustfmt::skip]
const CREDENTIAL_VARIABLES: &[&str] = &[
    "GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_FEDERATED_TOKEN_FILE", "KUBECONFIG", "PGPASSFILE", "NETRC", "CREDENTIALS_DIRECTORY", "GNUPGHOME",
];

/// Variables that hold the paths of settings, which may hold a secret.
#[rustfmt::skip]
const SETTINGS_VARIABLES: &[&str] = &[
    "AWS_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "NPM_CONFIG_GLOBALCONFIG",
    "npm_config_globalconfig", "PIP_CONFIG_FILE", "UV_CONFIG_FILE", "PGSERVICEFILE", "TF_CLI_CONFIG_FILE", "BOTO_CONFIG",
    "RCLONE_CONFIG", "REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR", "GH_CONFIG_DIR",
    "OCI_CLI_CONFIG_FILE", "DATABRICKS_CONFIG_FILE", "OS_CLIENT_CONFIG_FILE",
];

#[rustfmt::skip]
const TEST_FOLDERS: &[&str] = &[
    "test", "tests", "testdata", "test-data", "test_data", "__tests__", "spec", "fixture", "fixtures", "__fixtures__",
];
/// Files in these folders come from published packages, so their keys are no secrets of the user.
const PACKAGE_FOLDERS: &[&str] = &["node_modules", "site-packages", "dist-packages", "vendor"];

/// More of a file is not searched for secrets.
const MOST_SEARCHED: u64 = 1 << 20;
/// A service account's file has about 2.4 KB.
const LARGEST_ACCOUNT: u64 = 16 << 10;

/// Why a file may be a credential file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Suspicion {
    Name,
    /// A variable such as `TOKEN_FILE` names it.
    Variable,
    Settings,
    /// A `.pem` or `.key` file of the project.
    Key,
    /// Any JSON file may be a service account's.
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Versioning {
    Committed,
    Ignored,
    /// It is new, or there is no repository.
    Unknown,
}

pub(crate) struct Credentials {
    /// Files and folders that count whatever they hold.
    pub places: Vec<PathBuf>,
    named_by_variables: Vec<PathBuf>,
    settings: Vec<PathBuf>,
    project: PathBuf,
    target: Option<PathBuf>,
    /// A file that is made after this holds a test's own secret, since no test has a real one.
    started: SystemTime,
    versioning: Mutex<HashMap<PathBuf, Versioning>>,
}

impl Credentials {
    pub fn new(environment: &Environment, cargo_home: Option<&Path>, project: &Project) -> Self {
        let named_by = |names: &[&str]| -> Vec<_> {
            names.iter().flat_map(|name| environment.paths(name)).map(|path| real(&path)).collect()
        };
        let mut places: Vec<_> = CREDENTIAL_PATHS.iter().map(PathBuf::from).collect();
        places.extend(named_by(CREDENTIAL_VARIABLES));
        places.extend(cargo_home.iter().flat_map(|home| {
            ["credentials", "credentials.toml"].map(|name| real(&home.join(name)))
        }));
        places.retain(|path| !within(path, Path::new("/dev")));
        let names_key_file = |name: &str| {
            name.strip_suffix("_FILE").or(name.strip_suffix("_PATH")).is_some_and(looks_secret)
        };
        let key_files = environment.iter().filter(|(name, _)| names_key_file(name));
        Self {
            places,
            named_by_variables: key_files.map(|(_, path)| real(path.as_ref())).collect(),
            settings: named_by(SETTINGS_VARIABLES),
            project: project.root.clone(),
            target: project.target.clone(),
            started: SystemTime::now(),
            versioning: Mutex::default(),
        }
    }

    /// Whether the file holds credentials. The path must be free of links, and the file may be read.
    pub fn contain(&self, path: &Path) -> bool {
        within_any(path, &self.places)
            || self.suspicion(path).is_some_and(|suspicion| {
                self.confirms(suspicion, path) && !self.is_made_up(suspicion, path)
            })
    }

    fn suspicion(&self, path: &Path) -> Option<Suspicion> {
        let bytes = path.as_os_str().as_encoded_bytes();
        let last = *bytes.last()?;
        // This runs for every open, and the last byte rules out most endings.
        let ends = |ending: &&str| {
            ending.as_bytes()[ending.len() - 1] == last && bytes.ends_with(ending.as_bytes())
        };
        if has_credential_name(path) {
            Some(Suspicion::Name)
        } else if self.named_by_variables.iter().any(|file| file == path) {
            Some(Suspicion::Variable)
        } else if within_any(path, &self.settings)
            || (SETTINGS_ENDINGS.iter().any(ends) && !is_harmless_dotenv(last_name(path)))
        {
            Some(Suspicion::Settings)
        } else if [".pem", ".key"].iter().any(ends) {
            self.in_project(path).map(|_| Suspicion::Key)
        } else {
            ends(&".json").then_some(Suspicion::Json)
        }
    }

    fn confirms(&self, suspicion: Suspicion, path: &Path) -> bool {
        if suspicion == Suspicion::Name {
            return true;
        }
        // The project itself may lie in a folder of such a name.
        let is_packaged = lies_in(self.in_project(path).unwrap_or(path), PACKAGE_FOLDERS)
            || within_any(path, self.target.as_slice());
        let Some(file) = (!is_packaged).then(|| path.metadata().ok()).flatten() else {
            return false;
        };
        let is_own = file.created().is_ok_and(|made| made > self.started);
        let text = || read_start(path).unwrap_or_default();
        file.is_file()
            && !is_own
            && match suspicion {
                Suspicion::Name | Suspicion::Variable => true,
                Suspicion::Settings | Suspicion::Key => !secrets_in_file(&text()).is_empty(),
                Suspicion::Json => file.len() <= LARGEST_ACCOUNT && is_service_account(&text()),
            }
    }

    /// Whether it is a key that was made up for the project's tests.
    fn is_made_up(&self, suspicion: Suspicion, path: &Path) -> bool {
        let Some(inner) = self.in_project(path) else { return false };
        let is_test_data = lies_in(inner, TEST_FOLDERS);
        let is_key = matches!(suspicion, Suspicion::Key | Suspicion::Variable);
        (is_test_data || is_key)
            && match *lock(&self.versioning).entry(path.to_owned()).or_insert_with(|| ask_git(path))
            {
                Versioning::Committed => true,
                Versioning::Ignored => false,
                // People keep the real keys of their integration tests in `tests/.env`.
                Versioning::Unknown => is_test_data && suspicion != Suspicion::Name,
            }
    }

    fn in_project<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.project).ok()
    }
}

fn lies_in(file: &Path, folders: &[&str]) -> bool {
    file.iter().rev().skip(1).any(|name| folders.iter().any(|folder| name == *folder))
}

fn is_service_account(json: &str) -> bool {
    let has = |field: &str| json.contains(&format!("\"{field}\""));
    holds_private_key(json)
        || ((has("client_secret") || has("clientSecret") || has("refresh_token"))
            && (has("client_id") || has("clientId"))
            && !secrets_in_file(json).is_empty())
}

/// As much of a regular file as is searched for secrets.
pub(crate) fn read_start(file: &Path) -> io::Result<String> {
    // Opening a FIFO would block.
    if !file.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut bytes = Vec::new();
    File::open(file)?.take(MOST_SEARCHED).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn ask_git(file: &Path) -> Versioning {
    let says_yes = |question: &[&str]| {
        let mut git = Command::new("git");
        git.args(["-c", "core.fsmonitor=false"]).args(question).arg("--").arg(file);
        // A hook sets these for its own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            git.env_remove(name);
        }
        git.current_dir(file.with_file_name("")).stdin(Stdio::null());
        git.output().is_ok_and(|output| output.status.success())
    };
    if says_yes(&["ls-files", "--error-unmatch"]) {
        Versioning::Committed
    } else if says_yes(&["check-ignore", "--quiet"]) {
        Versioning::Ignored
    } else {
        Versioning::Unknown
    }
}

/// Whether a file of this name holds `KEY=value` lines, and so has a twin.
pub(crate) fn has_dotenv_name(path: &Path) -> bool {
    syntax::is_dotenv_name(last_name(path))
}

fn is_harmless_dotenv(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name);
    let word = name.strip_suffix(".env").or(name.strip_prefix(".env."));
    word.and_then(|word| word.rsplit('.').next())
        .is_some_and(|it| HARMLESS_ENV_SUFFIXES.contains(&it))
}

/// Whether a file of this name is a credential file, whatever it holds.
pub(crate) fn has_credential_name(path: &Path) -> bool {
    let name = last_name(path);
    (name.starts_with(b".") || name.starts_with(b"id_"))
        && (CREDENTIAL_NAMES.iter().any(|known| known.as_bytes() == name)
            || (name.starts_with(b".env.") && !is_harmless_dotenv(name)))
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_vendor_folder_inside_the_project_holds_packages() {
        let temp = tempfile::tempdir().unwrap();
        let root = real(temp.path()).join("vendor/app");
        let [own, packaged] = ["secrets.json", "vendor/secrets.json"].map(|it| root.join(it));
        std::fs::create_dir_all(root.join("vendor")).unwrap();
        for file in [&own, &packaged] {
            std::fs::write(file, r#"{"user": "ann", "password": "made-up"}"#).unwrap();
        }
        let project = Project::of_command(root, &[""; 0]);
        let credentials = Credentials::new(&Environment::current(), None, &project);
        assert!(credentials.contain(&own) && !credentials.contain(&packaged));
    }
}
