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
    pub allow_write: &'static [&'static str],
    pub audit: &'static [&'static str],
    pub timeout_ms: Option<u64>,
    pub should_panic: Option<&'static str>,
}

impl Options {
    /// A bare attribute.
    pub const NONE: Self = Self {
        env: &[],
        decoy: &[],
        fixture: None,
        allow_write: &[],
        audit: &[],
        timeout_ms: None,
        should_panic: None,
    };
}

/// The options of one run, from the attribute or the command line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// `None` for a command, which only grants without `tests` reach.
    pub test: Option<TestName>,
    /// Values may hold placeholders.
    pub env: Vec<(String, String)>,
    /// Set last, word for word. `None` unsets the variable.
    pub switch: Option<(String, Option<String>)>,
    pub decoys: Vec<String>,
    pub fixture: Option<PathBuf>,
    pub allow_write: Vec<String>,
    pub audit: Vec<String>,
    pub timeout: Option<Duration>,
    pub stubs: Option<Stubs>,
    /// The body must panic, with this text in its message.
    pub should_panic: Option<String>,
}

impl Spec {
    /// Whether it runs in the current folder, and not in the scratch workspace.
    pub fn runs_in_place(&self) -> bool {
        self.test.is_none() && self.fixture.is_none()
    }

    pub fn of_test(test: TestName, options: &Options) -> Self {
        let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
        Self {
            test: Some(test),
            env: options
                .env
                .iter()
                .map(|&(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            decoys: owned(options.decoy),
            fixture: options.fixture.map(PathBuf::from),
            allow_write: owned(options.allow_write),
            audit: owned(options.audit),
            timeout: options.timeout_ms.map(Duration::from_millis),
            should_panic: options.should_panic.map(str::to_owned),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TestName {
    /// The test binary's crate: the library's name, or that of the file under `tests/`.
    pub binary: String,
    /// As libtest prints it.
    pub path: String,
}

impl TestName {
    pub fn new(module: &str, function: &str) -> Self {
        match module.split_once("::") {
            Some((binary, inner)) => {
                Self { binary: binary.to_owned(), path: format!("{inner}::{function}") }
            }
            None => Self { binary: module.to_owned(), path: function.to_owned() },
        }
    }
}
