//! What every backend offers, and what it is given.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::output::Output;
use crate::config::{AllowWrite, CONFIG_FILE, Endpoint, Granted, Places, Spec, Tooling, Variables};
use crate::model::{Actor, Job, Ledger, Touches};
use crate::protocols::Sinks;
use crate::scratch::{Area, RunFolder};
use crate::sqlite::SqliteFiles;
use crate::wire::{Channel, Finished, Trouble};

/// How long a process or a busy thread may outlive the body. git detaches one briefly.
pub(crate) const GRACE: Duration = Duration::from_millis(500);

pub(super) trait Backend {
    /// Gets ready for the job without running any of it. [`Error::Unavailable`] says that this
    /// machine cannot have this backend.
    fn prepare<'a>(&'a mut self, launch: &'a Launch) -> Result<Box<dyn Processes + 'a>, Error>;
}

/// A job's first process and all that it starts. Dropping this passes on the rest of their output.
pub(crate) trait Processes {
    fn start(&mut self) -> Result<(), Error>;
    /// Guards the processes while it waits. Gives `None` once the deadline has passed.
    fn next_event(&mut self, deadline: Option<Instant>) -> Result<Option<Event>, Error>;
    /// The command lines of the processes that outlive the first one, and should not.
    fn survivors(&self) -> Vec<String>;
    /// It may miss a process that is just being forked, so repeat it until [`Event::AllGone`].
    fn kill(&mut self);
}

/// In the order in which they come. Any but the last may be left out.
pub(crate) enum Event {
    Started,
    /// If the process `waits` for its other threads, [`Event::Settled`] or its exit follows soon.
    BodyEnded(Finished),
    /// Those threads have had their grace.
    Settled,
    /// The first process has ended.
    Exited(ExitStatus),
    AllGone,
}

/// Answers a process's requests until it hangs up.
pub(crate) type Serve = Arc<dyn Fn(Channel, Actor) + Send + Sync>;

/// What only the supervisor knows, and a backend must ask while the job runs.
pub(crate) trait Host {
    /// A grant is about to open this private file, whose secrets must then never be printed.
    fn learn_secrets_of(&self, file: &Path);
    /// Whether the seal itself has given the sealed process this value.
    fn has_given(&self, name: &str, value: &OsStr) -> bool;
    /// Puts the sinks' certificate into [`Site::trust_file`], unless it is there.
    fn fill_trust_file(&self) -> io::Result<()>;
}

/// What is the same for every job of a run.
pub(crate) struct Site {
    pub places: Arc<Places>,
    pub tooling: Arc<Tooling>,
    pub folder: RunFolder,
    pub executable: PathBuf,
    /// What every sealed and guarded process sees.
    pub variables: Variables,
}

impl Site {
    /// The file that TLS clients take their roots from.
    pub fn trust_file(&self) -> PathBuf {
        self.folder.path.join("roots.pem")
    }
}

/// A job, with all that the supervisor has made ready for it.
pub(crate) struct Launch<'a> {
    pub job: &'a Job,
    /// It gets the signals that are sent to the supervisor, which stays to report on it.
    pub is_foreground: bool,
    pub spec: &'a Spec,
    pub site: &'a Site,
    pub enclosure: Enclosure<'a>,
    /// On top of the site's, and the same for every job in the enclosure.
    pub variables: &'a Variables,
    /// On top of those, for this job alone.
    pub changes: Changes,
    pub granted: &'a Granted,
    pub ledger: &'a Arc<Ledger>,
    pub sinks: &'a Sinks,
    pub output: &'a Arc<Output>,
    pub host: &'a dyn Host,
    /// Gives the text of a `.env` file, with decoys for its secrets.
    pub twin: &'a dyn Fn(&Path) -> io::Result<String>,
    pub sqlite: &'a SqliteFiles,
    /// Whether an entry of the scratch area is as it was, or is still missing.
    pub is_unchanged: &'a dyn Fn(&Path) -> bool,
    pub serve: Serve,
}

/// What the job's processes are kept in.
pub(crate) enum Enclosure<'a> {
    /// They stay where they are, but are kept from the audited sources among other things.
    Seal { audited_files: Vec<PathBuf>, audited_servers: Vec<Endpoint>, touches: Arc<Touches> },
    /// They begin in `folder`, and may change the scratch area alone.
    Area { area: &'a Area, folder: PathBuf, allow_write: Arc<AllowWrite>, touches: Arc<Touches> },
}

/// The file in a private server's folder that each process locks while it uses the server.
#[cfg(feature = "__servers")]
pub(crate) const USERS_LOCK: &str = "users.lock";

/// The numbers of the signals that end a private server.
#[cfg(feature = "__servers")]
#[derive(Clone, Copy)]
pub(crate) struct StopSignals {
    /// It saves its data, and exits with 0.
    pub cleanly: i32,
    pub at_once: i32,
}

#[cfg(feature = "__servers")]
impl StopSignals {
    /// `SIGTERM`, and `SIGKILL`.
    pub const KILL: Self = Self { cleanly: 15, at_once: 9 };
}

/// Changes to an environment, in order. `None` unsets the variable.
pub(crate) type Changes = Vec<(OsString, Option<OsString>)>;

pub(super) fn apply(changes: &Changes, command: &mut Command) {
    for (name, value) in changes {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// A reason is text, since it comes from the process that tried to confine itself.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "the guard cannot start: {0}\n\
         To accept the weaker portable guard here, put this line in {CONFIG_FILE}:\n    guard = \"best-available\""
    )]
    Unavailable(String),
    #[error(
        "the portable guard blocks nothing, so the live value would really run; \
         the check needs the kernel guard, but {0}"
    )]
    UnsafeTrial(String),
    #[error(
        "the portable guard blocks nothing, so it could reach the real database; \
         it needs the kernel guard, but {0}"
    )]
    UnsafeSetup(String),
    #[error("the portable seal refuses nothing; --strict needs the kernel guard, but {0}")]
    NoStrictSeal(String),
    #[error(
        "/dev/fd/{0} is a pipe, but the switch check runs the program many times; name a file instead"
    )]
    PipeInTrial(i32),
    #[error("cannot run {0:?}: {1}")]
    Program(OsString, io::Error),
    #[error("{0}: {1}")]
    Io(&'static str, io::Error),
    #[error(transparent)]
    Told(#[from] Trouble),
}

impl Error {
    /// Puts what went wrong in front of its cause.
    pub(super) fn io(what: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io(what, cause)
    }
}
