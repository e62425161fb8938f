//! What a process may ask of its supervisor.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sinks::SinkCall;
use super::{Pipe, streams_are_joined};
use crate::config::{Spec, TestName};
use crate::model::{Observed, Outcome};
use crate::sys::{CodeOffset, Test, TestOffset};

/// Each is answered with a `Result<_, String>` of the type named here.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with [`Progress`] messages instead.
    Run(Box<Job>),
    /// The same for [`Job::of_test`], in far fewer bytes.
    RunTest(TestOffset, Relay),
    /// `SinkReply`
    Sink(SinkCall),
    /// `()`
    BeginCapture,
    /// `Entries`
    EndCapture,
    /// The `PathBuf` of a copy of this audited source.
    Stage(String),
    /// Under the portable guard: the `Option<Body>` that this process is to run. It then sends
    /// [`Finished`].
    TakeBody,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub spec: Spec,
    pub entry: Entry,
    pub relay: Relay,
    /// The test's source file, relative to the cargo workspace.
    pub source: Option<String>,
}

impl Job {
    pub fn of_test(test: &Test, relay: Relay) -> Self {
        let name = TestName::new(test.module, test.name);
        let body = Body { code: CodeOffset::of_test(test.body), thread_name: name.path.clone() };
        let (spec, source) = (Spec::of_test(name, test.options), Some(test.file.to_owned()));
        Self { spec, entry: Entry::Function(body), relay, source }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Entry {
    Function(Body),
    Program {
        command: Vec<OsString>,
        /// As `dry-test run` runs it: with the supervisor's input and the signals that it gets.
        in_foreground: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Body {
    pub code: CodeOffset,
    pub thread_name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Relay {
    /// As it comes. If `joined`, both streams share one pipe, which keeps their order.
    Live { joined: bool },
    /// The same, but byte for byte: only secrets that are known by value are replaced.
    Data { joined: bool },
    /// Both streams as one, as late as memory allows, so that secrets seen later are redacted too.
    Held,
}

impl Relay {
    /// For a program whose output is this process's own.
    pub fn for_program() -> Self {
        Self::Data { joined: streams_are_joined() }
    }

    /// Whether all comes as [`Pipe::Stdout`].
    pub fn is_joined(self) -> bool {
        match self {
            Self::Live { joined } | Self::Data { joined } => joined,
            Self::Held => true,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Progress {
    Output(Pipe, #[serde(with = "serde_bytes")] Vec<u8>),
    /// An error says why the job could not run, or could not be checked.
    Done(Result<Observed, String>),
    /// Ends a [`Request::RunTest`] that leaves nothing to report.
    Passed,
}

/// From a test's process. Without this message, the body has not run to its end.
#[derive(Serialize, Deserialize)]
pub(crate) struct Finished {
    pub outcome: Result<Outcome, String>,
    /// Other threads still exist, or an alarm is due, and the process waits for [`AfterBody`].
    pub waits: bool,
}

/// To a test's process that waits.
#[derive(Serialize, Deserialize)]
pub(crate) enum AfterBody {
    /// Answered with a `bool`: whether anything can wake one of its threads in time.
    Examine(Wakers),
    Exit,
    /// From the portable guard, which cannot tell what threads wait for.
    ExitAfterGrace,
}

/// The descriptors of a test's process that only it can examine.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Wakers {
    /// What is left of the grace.
    pub span: Duration,
    /// How long ago a thread can have begun to wait.
    pub age: Duration,
    pub timers: Vec<i32>,
    pub sockets: Vec<i32>,
    /// The sockets on which a thread is blocked.
    pub read_sockets: Vec<i32>,
    /// A grant lets it connect to something real.
    pub has_grant: bool,
}
