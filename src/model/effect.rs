//! One effect: what happened, and who did it.

use serde::{Deserialize, Serialize};

use super::Content;
use super::actor::Actor;
use super::database::DatabaseEffect;

/// How the problem of a connection begins if a `fetch` grant covered it, so that no grant would help.
pub(crate) const FETCH_FAILED: &str = "`fetch` failed";

/// One thing that a test, or a program that it started, did or tried to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// What happened.
    pub action: Action,
    /// Who did it.
    pub by: Actor,
    /// How often the same program did the same thing.
    pub times: u64,
    /// Whether a stub, an expectation or `allow_write` covers it.
    pub permitted: bool,
    /// The names of the decoys that it carried.
    pub decoys: Vec<String>,
    /// What it wrote or sent, the first few times. It is for reports, and stays out of users' snapshots.
    #[serde(skip)]
    pub(crate) content: Vec<Content>,
}

impl Effect {
    /// An effect that happened once, and that nothing permits.
    pub(crate) fn new(action: Action, by: Actor) -> Self {
        Self { action, by, times: 1, permitted: false, decoys: Vec::new(), content: Vec::new() }
    }
}

/// The kinds of effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// The guard refused it.
    Blocked {
        /// What was tried.
        attempt: Attempt,
        /// The path, address or process that it was tried on.
        target: String,
    },
    /// An entry of the scratch area changed.
    Changed {
        /// Relative to the workspace, or starting with `~/` or `$TMPDIR/`. A folder ends in `/`.
        path: String,
        /// What became of it.
        change: Change,
    },
    /// An HTTP request reached the sink.
    Request {
        /// Such as `POST`.
        method: String,
        /// The URL that the client asked for. At the sink's own address it begins with the path.
        url: String,
        /// The name of a GraphQL, JSON-RPC, AWS or gRPC call, which tells it from others at its URL.
        operation: Option<String>,
        /// Whether it only reads, as its method, its operation or a stub says.
        is_read: bool,
        /// The names of the headers that held credentials.
        credentials: Vec<String>,
        /// The nearest stub or expectation, where none matched.
        nearest: Option<Nearest>,
    },
    /// A mail reached the sink.
    Mail {
        /// The envelope's sender.
        from: String,
        /// The envelope's recipients.
        to: Vec<String>,
        /// The decoded subject.
        subject: String,
        /// The reply code, if the sink was told to refuse it.
        refused: Option<u16>,
        /// The nearest expectation, where none matched.
        nearest: Option<Nearest>,
    },
    /// A stub program ran.
    Command {
        /// The program's name.
        name: String,
        /// Its arguments.
        args: Vec<String>,
    },
    /// A sink took a connection or a packet that was no whole request, mail or query.
    Connection {
        /// As `host:port`, or the name of a part of dry-test, such as `the HTTP sink`.
        destination: String,
        /// What was wrong with it.
        problem: String,
    },
    /// A TLS client did not trust the sink's certificate.
    UntrustedCertificate {
        /// The host that the client asked for.
        host: String,
    },
    /// A database that stands in for a real one was changed, or a statement was stopped.
    Database(Box<DatabaseEffect>),
    /// A process outlived the test, and was ended.
    LeftRunning {
        /// Its command line.
        command: String,
    },
}

/// What a refused call would have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attempt {
    /// Open a file or folder to read it.
    Read,
    /// Open a file to change it, or truncate it.
    Write,
    /// Make a file, folder or link.
    Create,
    /// Remove a file or folder.
    Delete,
    /// Move a file or folder.
    Rename,
    /// Give a file a second name.
    Link,
    /// Change a mode, owner, time or extended attribute.
    SetAttributes,
    /// Execute a program.
    Run,
    /// Connect to an address or a Unix socket.
    Connect,
    /// Send a datagram.
    Send,
    /// Signal another process.
    Signal,
    /// Trace, read or reschedule another process.
    Control,
    /// Use a facility that the whole machine shares, such as a raw socket or SysV IPC.
    Use,
}

/// What became of an entry of the scratch area.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// It is new.
    Created,
    /// Its content, mode or time differs.
    Modified,
    /// It is gone.
    Deleted,
    /// It was made and removed again.
    CreatedThenDeleted,
    /// It was changed and put back.
    ModifiedThenRestored,
}

/// The stub or expectation that came closest to matching.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Nearest {
    /// The stub or expectation, as the test wrote it.
    pub rule: String,
    /// Each part that did not match.
    pub differences: Vec<Difference>,
}

/// One part of a request or mail that is not as a stub or expectation has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// Such as `method` or `header accept`.
    pub part: String,
    /// What the stub or expectation has.
    pub expected: String,
    /// What arrived.
    pub actual: String,
}

/// An expectation that was met too seldom.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unmet {
    /// The expectation, such as `POST https://api.billing.test/v1/*`.
    pub rule: String,
    /// Such as `3 times` or `at least once`.
    pub wanted: String,
    pub seen: u64,
    /// `file:line` of the call that declared it.
    pub declared_at: String,
}
