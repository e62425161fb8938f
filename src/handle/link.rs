//! A process's connections to its supervisor.

use std::io;
use std::sync::{Mutex, PoisonError};

use serde::de::DeserializeOwned;

use crate::effect::Observed;
use crate::wire::sinks::{SinkCall, SinkReply};
use crate::wire::{self, Channel, Job, Pipe, Progress, Request};

/// A call may block, so each has a connection to itself.
fn with_connection<T>(
    talk: impl FnOnce(&mut Channel) -> io::Result<Result<T, String>>,
) -> Result<T, String> {
    static IDLE: Mutex<Vec<Channel>> = Mutex::new(Vec::new());
    let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    let reused = idle().pop();
    let mut channel = reused
        .map_or_else(wire::connect, Ok)
        .map_err(|error| format!("the guard cannot start: {error}"))?;
    let answer = talk(&mut channel)
        .map_err(|error| format!("the supervisor has died or cannot be reached: {error}"))?;
    idle().push(channel);
    answer
}

pub(super) fn request<T: DeserializeOwned>(request: &Request) -> Result<T, String> {
    with_connection(|channel| channel.send(request).and_then(|()| channel.receive()))
}

/// Sends one call to the sinks, and waits for the reply.
pub(crate) fn ask(call: SinkCall) -> SinkReply {
    request(&Request::Sink(call)).unwrap_or_else(SinkReply::Failed)
}

/// Has the supervisor run a job under the guard.
pub(crate) fn run_job(job: Job, output: &mut dyn FnMut(Pipe, Vec<u8>)) -> Result<Observed, String> {
    with_connection(|channel| {
        channel.send(&Request::Run(Box::new(job)))?;
        loop {
            match channel.receive()? {
                Progress::Output(pipe, bytes) => output(pipe, bytes),
                Progress::Done(observed) => return Ok(observed),
            }
        }
    })
}
