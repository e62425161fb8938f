//! What a supervisor is asked to run.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub kind: Kind,
    pub entry: Entry,
    pub relay: Relay,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// A `#[dry_test]`. Its source file is relative to the cargo workspace.
    Test { name: TestName, source: String },
    /// One run of the switch check, with `variable` set to `value` or unset. A flag has no variable.
    /// `caller` is the test that asked, unless the command did.
    Trial { caller: Option<TestName>, variable: Option<String>, value: Option<String> },
    /// `dry-test run`. It gets the supervisor's input.
    Program,
    /// A database's `setup_command`.
    Setup,
    /// A test binary or a test runner, whose plain tests are kept from real things.
    Seal,
}

impl Kind {
    /// The test whose grants reach the job. Without one, only grants that name no tests do.
    pub fn test(&self) -> Option<&TestName> {
        match self {
            Self::Test { name, .. } => Some(name),
            Self::Trial { caller, .. } => caller.as_ref(),
            Self::Program | Self::Setup | Self::Seal => None,
        }
    }
}

/// Where the job's first process begins.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Entry {
    Body(Body),
    /// With its arguments.
    Program(Vec<OsString>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Body {
    pub code: Code,
    pub thread_name: String,
}

/// Names a function so that another process of the same executable can find it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Code {
    /// By its index among the registered tests.
    Test(usize),
    /// A `fn()` given to the switch check, by its offset in the executable. Nothing registers those.
    Function(usize),
}

/// How the job's output reaches its reader.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Relay {
    /// As it comes. If `joined`, both streams share one pipe, which keeps their order.
    Live { joined: bool },
    /// The same, but byte for byte: only secrets that are known by value are replaced.
    Data { joined: bool },
    /// Both streams as one, as late as memory allows, so that secrets seen later are redacted too.
    Held,
    /// Not through the supervisor. A seal that can hold no secret keeps its terminal.
    Direct,
}

impl Relay {
    /// Whether all comes as standard output.
    pub fn is_joined(self) -> bool {
        matches!(self, Self::Live { joined: true } | Self::Data { joined: true } | Self::Held)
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
