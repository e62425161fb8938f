//! Which files hold credentials.

use std::path::{Path, PathBuf};

use super::Environment;
use super::paths::{last_name, real, within, within_any};

#[rustfmt::skip]
pub(crate) const CREDENTIAL_NAMES: &[&str] = &[
    ".env", ".envrc", ".netrc", ".pgpass", ".my.cnf", ".git-credentials", ".pypirc", ".vault-token", ".dev.vars",
    "id_rsa", "id_ecdsa", "id_ed25519",
];

/// `.env.SUFFIX` is a credential file unless it ends in one of these.
pub(crate) const HARMLESS_ENV_SUFFIXES: &[&str] =
    &["example", "sample", "template", "dist", "test"];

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

pub(crate) struct Credentials {
    /// Files and folders that count whatever they hold.
    pub places: Vec<PathBuf>,
}

impl Credentials {
    pub fn new(environment: &Environment, cargo_home: Option<&Path>) -> Self {
        let mut credentials: Vec<_> = CREDENTIAL_PATHS.iter().map(PathBuf::from).collect();
        credentials.extend(
            CREDENTIAL_VARIABLES
                .iter()
                .flat_map(|name| environment.paths(name))
                .map(|path| real(&path)),
        );
        credentials.extend(cargo_home.iter().flat_map(|home| {
            ["credentials", "credentials.toml"].map(|name| real(&home.join(name)))
        }));
        credentials.retain(|path| !within(path, Path::new("/dev")));

        Self { places: credentials }
    }

    /// For a path that is free of links.
    pub fn contain(&self, path: &Path) -> bool {
        has_credential_name(path) || within_any(path, &self.places)
    }
}

/// Whether a file of this name holds `KEY=value` lines, and so has a twin.
pub(crate) fn has_dotenv_name(path: &Path) -> bool {
    let name = last_name(path);
    name.ends_with(b".env") || name.starts_with(b".env.") || name == b".dev.vars"
}

pub(crate) fn has_credential_name(path: &Path) -> bool {
    let name = last_name(path);
    if !name.starts_with(b".") && !name.starts_with(b"id_") {
        return false;
    }
    let name = String::from_utf8_lossy(name);
    let is_harmless =
        || name.rsplit('.').next().is_some_and(|suffix| HARMLESS_ENV_SUFFIXES.contains(&suffix));
    CREDENTIAL_NAMES.contains(&&*name) || (name.starts_with(".env.") && !is_harmless())
}
