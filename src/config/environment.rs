//! The real environment, and the part of it that tests see.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Part, switched_off};

pub(crate) type Variables = Vec<(OsString, OsString)>;

/// Every test process asks for every variable, and a `match` on bytes is quick even unoptimised.
#[rustfmt::skip]
fn is_listed(name: &[u8]) -> bool {
    matches!(name,
        | b"PATH" | b"LANG" | b"LANGUAGE" | b"TZ" | b"TZDIR" | b"USER" | b"LOGNAME" | b"SHELL" | b"CI"
        // The terminal.
        | b"TERM" | b"TERMINFO" | b"COLORTERM" | b"COLUMNS" | b"LINES" | b"NO_COLOR" | b"CLICOLOR" | b"CLICOLOR_FORCE"
        | b"FORCE_COLOR" | b"DRY_TEST_VERBOSE"
        // Rust and its tools.
        | b"RUST_LOG" | b"RUST_LOG_STYLE" | b"RUST_LOG_SPAN_EVENTS" | b"RUST_BACKTRACE" | b"RUST_LIB_BACKTRACE"
        | b"RUST_MIN_STACK" | b"RUST_RECURSION_COUNT" | b"RUSTC" | b"RUSTDOC" | b"RUSTFLAGS" | b"RUSTDOCFLAGS"
        | b"RUSTC_BOOTSTRAP" | b"OUT_DIR" | b"RUSTUP_HOME" | b"RUSTUP_TOOLCHAIN" | b"RUSTUP_TOOLCHAIN_SOURCE"
        | b"RUSTUP_AUTO_INSTALL" | b"CARGO" | b"CARGO_HOME" | b"CARGO_CRATE_NAME" | b"CARGO_PRIMARY_PACKAGE"
        | b"CARGO_INCREMENTAL" | b"CARGO_NET_OFFLINE" | b"CARGO_TARGET_DIR" | b"CARGO_TARGET_TMPDIR"
        | b"CARGO_ENCODED_RUSTFLAGS" | b"CARGO_RUSTC_CURRENT_DIR" | b"NEXTEST" | b"LLVM_PROFILE_FILE" | b"ASAN_OPTIONS"
        | b"LSAN_OPTIONS" | b"TSAN_OPTIONS"
        // Where programs find their own parts.
        | b"LD_LIBRARY_PATH" | b"DYLD_FALLBACK_LIBRARY_PATH" | b"LOCALE_ARCHIVE" | b"VIRTUAL_ENV" | b"CONDA_PREFIX"
        | b"JAVA_HOME" | b"GOROOT" | b"SystemRoot" | b"SYSTEMROOT" | b"SystemDrive" | b"windir" | b"ComSpec"
        | b"PATHEXT" | b"Path"
    )
}

#[rustfmt::skip]
const ALLOWED_PREFIXES: &[&str] = &[
    "LC_", "RUST_TEST_", "CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_TERM_", "CARGO_LLVM_COV",
    "NEXTEST_", "__NEXTEST_", "INSTA_", "PROPTEST_", "UNSTABLE_RUSTDOC_TEST_", "RUSTDOC_DOCTEST_",
];

/// Prefixes whose variables hold a program's path, whatever that program is called.
const PROGRAM_PREFIXES: &[&str] = &["CARGO_BIN_EXE_", "NEXTEST_BIN_EXE_"];
const SECRET_WORDS: &[&str] = &["TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_KEY", "_AUTH_"];

/// Each toolchain's variable, and its folder in the home when that is not set.
const TOOLCHAINS: &[(&str, &str)] = &[
    ("CARGO_HOME", ".cargo"),
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("SDKMAN_DIR", ".sdkman"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("FNM_DIR", ".local/share/fnm"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
];

/// Whether a `#[dry_test]` sees this variable without being asked to.
pub(crate) fn is_allowed(name: &str) -> bool {
    let Some(&first) = name.as_bytes().first() else { return false };
    let starts = |prefixes: &[&str]| {
        prefixes.iter().any(|it| it.as_bytes()[0] == first && name.starts_with(it))
    };
    is_listed(name.as_bytes())
        || (starts(ALLOWED_PREFIXES)
            && (starts(PROGRAM_PREFIXES) || !SECRET_WORDS.iter().any(|word| name.contains(word))))
        || switched_off(Part::Environment)
}

/// The supervisor's own environment. A value that was forgotten is read again when it is asked for.
pub(crate) struct Environment(BTreeMap<OsString, OnceLock<OsString>>);

fn recalled<'a>(name: &OsStr, value: &'a OnceLock<OsString>) -> &'a OsString {
    value.get_or_init(|| std::env::var_os(name).unwrap_or_default())
}

impl Environment {
    pub fn current() -> Self {
        Self(std::env::vars_os().map(|(name, value)| (name, value.into())).collect())
    }

    /// Overwrites our copy of a secret. Tests are forks, and would have it in their memory, so
    /// nothing may ask for it again until the fork server runs.
    pub fn forget(&mut self, name: &str) {
        if let Some(value) = self.0.get_mut(OsStr::new(name)).and_then(OnceLock::take) {
            let mut bytes = value.into_encoded_bytes();
            bytes.fill(0);
            std::hint::black_box(&mut bytes);
        }
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(|value| recalled(name.as_ref(), value).as_os_str())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)?.to_str().map(str::to_owned)
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The absolute paths in a list such as `PATH`.
    pub fn paths(&self, name: &str) -> impl Iterator<Item = PathBuf> + use<'_> {
        self.get(name).into_iter().flat_map(std::env::split_paths).filter(|path| path.is_absolute())
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.path("HOME").or_else(std::env::home_dir)
    }

    pub fn all(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter().map(|(name, value)| (name, recalled(name, value)))
    }

    /// Those whose names are text.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.all().filter_map(|(name, value)| Some((name.to_str()?, value.as_os_str())))
    }

    /// The toolchain folders that exist, under the names that lead to them from a scratch home.
    pub fn toolchains(&self) -> Vec<(&'static str, PathBuf)> {
        let home = self.home();
        let usual =
            |folder: &str| Some(home.as_ref()?.join(folder)).filter(|folder| folder.exists());
        TOOLCHAINS
            .iter()
            .filter_map(|&(name, folder)| Some((name, self.path(name).or_else(|| usual(folder))?)))
            .collect()
    }
}

/// Points a user's files at the scratch folders. The XDG variables stay unset, so they follow `HOME`.
pub(crate) fn scratch_variables(home: &Path, temp: &Path) -> Variables {
    let mut folders = vec![("HOME", home.to_owned()), ("TMPDIR", temp.to_owned())];
    if cfg!(windows) {
        folders
            .extend(["USERPROFILE", "APPDATA", "LOCALAPPDATA"].map(|name| (name, home.to_owned())));
        folders.extend(["TEMP", "TMP"].map(|name| (name, temp.to_owned())));
    }
    folders.into_iter().map(|(name, folder)| (name.into(), folder.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::is_allowed;

    #[test]
    fn tools_get_their_settings_but_never_their_tokens() {
        for name in [
            "CARGO_PKG_AUTHORS",
            "NEXTEST_RUN_ID",
            "INSTA_UPDATE",
            "LC_ALL",
            "CARGO_BIN_EXE_TOKEN_SERVER",
        ] {
            assert!(is_allowed(name), "{name}");
        }
        for name in [
            "CARGO_REGISTRY_TOKEN",
            "CARGO_REGISTRIES_X_TOKEN",
            "INSTA_API_KEY",
            "LC_SECRET",
            "DATABASE_URL",
        ] {
            assert!(!is_allowed(name), "{name}");
        }
    }
}
