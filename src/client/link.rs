//! A process's connections to its supervisor.

use std::io;
use std::sync::Mutex;

use serde::de::DeserializeOwned;

use crate::backend::awaiting_supervisor;
use crate::lock;
use crate::model::Observed;
use crate::wire::sinks::{SinkCall, SinkReply};
use crate::wire::{self, Channel, Job, Pipe, Progress, Request};

/// A call may block, so each has a connection to itself.
fn with_connection<T>(
    talk: impl FnOnce(&mut Channel) -> io::Result<Result<T, String>>,
) -> Result<T, String> {
    static IDLE: Mutex<Vec<Channel>> = Mutex::new(Vec::new());
    let reused = lock(&IDLE).pop();
    let mut channel = reused
        .map_or_else(wire::connect, Ok)
        .map_err(|error| format!("the guard cannot start: {error}"))?;
    let answer = talk(&mut channel)
        .map_err(|error| format!("the supervisor has died or cannot be reached: {error}"))?;
    lock(&IDLE).push(channel);
    answer
}

pub(super) fn request<T: DeserializeOwned>(request: &Request) -> Result<T, String> {
    let call = || with_connection(|channel| channel.send(request).and_then(|()| channel.receive()));
    match request {
        // Its reply comes only when a sink has a question, and the supervisor knows when that is.
        Request::Sink(SinkCall::NextQuestion) => call(),
        _ => awaiting_supervisor(call),
    }
}

/// Sends one call to the sinks, and waits for the reply.
pub(crate) fn ask(call: SinkCall) -> SinkReply {
    request(&Request::Sink(call)).unwrap_or_else(SinkReply::Failed)
}

/// Has the supervisor run a job under the guard.
pub(crate) fn run_job(job: Job, output: &mut dyn FnMut(Pipe, Vec<u8>)) -> Result<Observed, String> {
    run(&Request::Run(Box::new(job)), output)?.ok_or("the supervisor gave no account".into())
}

/// Gives `None` for a test that has passed and leaves nothing to report.
pub(super) fn run(
    request: &Request,
    output: &mut dyn FnMut(Pipe, Vec<u8>),
) -> Result<Option<Observed>, String> {
    with_connection(|channel| {
        channel.send(request)?;
        loop {
            match channel.receive()? {
                Progress::Output(pipe, bytes) => output(pipe, bytes),
                Progress::Done(observed) => return Ok(observed.map(Some)),
                Progress::Passed => return Ok(Ok(None)),
            }
        }
    })
}
