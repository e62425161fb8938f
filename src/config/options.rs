//! What one guarded run asks for.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Stubs;

/// The attribute's options, as a constant.
#[allow(missing_docs)]
pub struct Options {
    pub env: &'static [(&'static str, &'static str)],
    pub decoy: &'static [&'static str],
    pub fixture: Option<&'static str>,
    pub files: &'static [&'static str],
    pub stubs: Option<&'static str>,
    pub allow_write: &'static [&'static str],
    pub audit: &'static [&'static str],
    pub database: &'static [&'static str],
    pub timeout_ms: Option<u64>,
    pub should_panic: Option<&'static str>,
}

impl Options {
    /// A bare attribute.
    pub const NONE: Self = Self {
        env: &[],
        decoy: &[],
        fixture: None,
        files: &[],
        stubs: None,
        allow_write: &[],
        audit: &[],
        database: &[],
        timeout_ms: None,
        should_panic: None,
    };
}

/// The options of one run, from the attribute or the command line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// Values may hold placeholders.
    pub env: Vec<(String, String)>,
    pub decoys: Vec<String>,
    pub fixture: Option<PathBuf>,
    /// Relative to the package's folder. Each is copied to the same place in the workspace.
    pub files: Vec<PathBuf>,
    pub allow_write: Vec<String>,
    pub audit: Vec<String>,
    pub databases: Vec<String>,
    pub timeout: Option<Duration>,
    pub stubs: Option<Stubs>,
    /// One that the supervisor reads, and may record into. It starts at the package's folder.
    pub stubs_file: Option<PathBuf>,
    /// Whether the command line asked for that.
    pub records: bool,
    /// The body must panic, with this text in its message.
    pub should_panic: Option<String>,
    /// A JSON report will list the permitted effects too, with their content.
    pub lists_permitted: bool,
}

impl Spec {
    /// If not, a command runs in the current folder.
    pub fn fills_workspace(&self) -> bool {
        self.fixture.is_some() || !self.files.is_empty()
    }

    pub fn of_test(options: &Options) -> Self {
        let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
        Self {
            env: options
                .env
                .iter()
                .map(|&(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            decoys: owned(options.decoy),
            stubs_file: options.stubs.map(PathBuf::from),
            fixture: options.fixture.map(PathBuf::from),
            files: options.files.iter().map(PathBuf::from).collect(),
            allow_write: owned(options.allow_write),
            audit: owned(options.audit),
            databases: owned(options.database),
            timeout: options.timeout_ms.map(Duration::from_millis),
            should_panic: options.should_panic.map(str::to_owned),
            ..Self::default()
        }
    }
}
