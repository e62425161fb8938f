//! A process's connections to its supervisor.

use std::io;
use std::sync::{Mutex, OnceLock};

use serde::de::DeserializeOwned;

use crate::backend::awaiting_supervisor;
use crate::config::Spec;
use crate::lock;
use crate::model::Job;
use crate::verdict::Verdict;
use crate::wire::sinks::{SinkCall, SinkReply};
use crate::wire::{self, Channel, Printer, Progress, Request, Trouble};

/// Sends the request, and has `read` take the answer. A call may block, so each has a connection to
/// itself. One that has failed is not used again.
fn exchange<T>(
    request: &Request,
    read: impl FnOnce(&mut Channel) -> Result<T, Trouble>,
) -> Result<T, Trouble> {
    static IDLE: Mutex<Vec<Channel>> = Mutex::new(Vec::new());
    let reused = lock(&IDLE).pop();
    let mut channel = reused
        .map_or_else(wire::connect, Ok)
        .map_err(|error| Trouble::new(format!("the guard cannot start: {error}")))?;
    channel.send_request(request).map_err(lost)?;
    read(&mut channel).inspect(|_| lock(&IDLE).push(channel))
}

fn reply<T: DeserializeOwned>(channel: &mut Channel) -> Result<T, Trouble> {
    channel.receive().map_err(lost)?
}

fn lost(cause: io::Error) -> Trouble {
    Trouble::new(format!("the supervisor has died or cannot be reached: {cause}"))
}

pub(super) fn request<T: DeserializeOwned>(request: &Request) -> Result<T, Trouble> {
    match request {
        // Its reply comes only when a sink has a question, and the supervisor knows when that is.
        Request::Sink(SinkCall::NextQuestion) => exchange(request, reply),
        _ => awaiting_supervisor(|| exchange(request, reply)),
    }
}

/// As [`request`], and panics with any trouble.
#[track_caller]
pub(super) fn answer<T: DeserializeOwned>(asked: &Request) -> T {
    match request(asked) {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Sends one call to the sinks, and waits for the reply.
pub(crate) fn ask(call: SinkCall) -> SinkReply {
    request(&Request::Sink(call)).unwrap_or_else(|error| SinkReply::Failed(error.to_string()))
}

type RunJob = Box<dyn Fn(&Job, &Spec, Printer) -> Result<Verdict, Trouble> + Send + Sync>;

static RUN_HERE: OnceLock<RunJob> = OnceLock::new();

/// For a process that is its own supervisor.
pub(crate) fn run_jobs_here(run: RunJob) {
    RUN_HERE.get_or_init(|| run);
}

/// Has the supervisor run a job under the guard.
pub(super) fn run(job: Job, spec: Spec, print: Printer) -> Result<Verdict, Trouble> {
    if let Some(run_here) = RUN_HERE.get() {
        return run_here(&job, &spec, print);
    }
    exchange(&Request::Run(Box::new((job, spec))), |channel| {
        loop {
            match reply(channel)? {
                Progress::Output(pipe, bytes) => print(pipe, bytes),
                Progress::Done(verdict) => return Ok(*verdict),
            }
        }
    })
}
