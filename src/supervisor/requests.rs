//! Answers the requests of sealed and guarded processes.

use std::io;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::client::Client;
use super::error::Error;
use super::run::Run;
use super::runner::Runner;
use crate::backend::Serve;
use crate::lock;
use crate::model::Actor;
use crate::wire::{Channel, Progress, Request, Trouble};

/// The jobs that it runs can ask for further jobs in turn, as the switch check does.
pub(crate) fn new_runner(run: Arc<Run>) -> Runner {
    Runner::new(run, server_for)
}

pub(super) fn server_for(client: Client) -> Serve {
    Arc::new(move |channel, by| drop(serve(channel, &client, &by)))
}

/// Returns when the process has hung up.
fn serve(channel: Channel, client: &Client, by: &Actor) -> io::Result<()> {
    // A job's output is sent from another thread.
    let channel = Arc::new(Mutex::new(channel));
    let mut runner = new_runner(client.run().clone());
    loop {
        let request = lock(&channel).receive_request()?;
        match (request, client) {
            (Request::Run(asked), _) => {
                let relay = channel.clone();
                let print = move |pipe, bytes| {
                    let _ = lock(&relay).send(&Ok::<_, Trouble>(Progress::Output(pipe, bytes)));
                };
                let verdict = runner.run(&asked.0, &asked.1, Box::new(print));
                lock(&channel).send(&verdict.map(Box::new).map(Progress::Done))?;
                runner.tidy();
            }
            (_, Client::Sealed(_)) => {
                let refusal = Trouble::new("this works only inside a #[dry_test]");
                lock(&channel).send(&Err::<(), _>(refusal))?
            }
            (Request::Sink(call), Client::Guarded(session)) => {
                let declared =
                    call.declares_command().map_or(Ok(()), |name| session.add_stub(name));
                reply(&channel, declared.map(|()| session.sinks.call(call, by)))?
            }
            (Request::BeginCapture, Client::Guarded(session)) => {
                reply(&channel, session.checkpoint().map(|()| session.ledger.begin_capture()))?
            }
            (Request::EndCapture, Client::Guarded(session)) => {
                let captured = session.checkpoint().map(|()| session.ledger.end_capture());
                reply(&channel, captured.map(|entries| session.redacted(entries)))?
            }
            (Request::Stage(name), Client::Guarded(session)) => {
                reply(&channel, session.stage(&name))?
            }
        }
    }
}

fn reply(channel: &Mutex<Channel>, answer: Result<impl Serialize, Error>) -> io::Result<()> {
    lock(channel).send(&answer.map_err(Trouble::new))
}
