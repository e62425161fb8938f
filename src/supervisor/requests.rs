//! Answers the requests of sealed and guarded processes.

use std::io;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::error::Error;
use super::run::Run;
use super::runner::Runner;
use super::session::Session;
use crate::backend::Serve;
use crate::lock;
use crate::model::Actor;
use crate::wire::{Channel, Progress, Request, Trouble};

/// The jobs that it runs can ask for further jobs in turn, as the switch check does.
pub(crate) fn new_runner(run: Arc<Run>) -> Runner {
    Runner::new(run, server_for)
}

/// A sealed process has no session, and can only ask for jobs.
pub(super) fn server_for(run: Arc<Run>, session: Option<Arc<Session>>) -> Serve {
    Arc::new(move |channel, by| drop(serve(channel, &run, session.as_deref(), &by)))
}

/// Returns when the process has hung up.
fn serve(
    channel: Channel,
    run: &Arc<Run>,
    session: Option<&Session>,
    by: &Actor,
) -> io::Result<()> {
    // A job's output is sent from another thread.
    let channel = Arc::new(Mutex::new(channel));
    let mut runner = new_runner(run.clone());
    loop {
        let request = lock(&channel).receive_request()?;
        match (request, session) {
            (Request::Run(asked), _) => {
                let relay = channel.clone();
                let print = move |pipe, bytes| {
                    let _ = lock(&relay).send(&Ok::<_, Trouble>(Progress::Output(pipe, bytes)));
                };
                let verdict = runner.run(&asked.0, &asked.1, Box::new(print));
                lock(&channel).send(&verdict.map(Box::new).map(Progress::Done))?;
                runner.tidy();
            }
            (_, None) => {
                let refusal = Trouble::new("this works only inside a #[dry_test]");
                lock(&channel).send(&Err::<(), _>(refusal))?
            }
            (Request::Sink(call), Some(session)) => {
                let declared =
                    call.declares_command().map_or(Ok(()), |name| session.add_stub(name));
                reply(&channel, declared.map(|()| session.sinks.call(call, by)))?
            }
            (Request::BeginCapture, Some(session)) => {
                reply(&channel, session.checkpoint().map(|()| session.ledger.begin_capture()))?
            }
            (Request::EndCapture, Some(session)) => {
                let captured = session.checkpoint().map(|()| session.ledger.end_capture());
                reply(&channel, captured.map(|entries| session.redacted(entries)))?
            }
            (Request::BeginArrange, Some(session)) => reply(&channel, session.begin_arrange())?,
            (Request::EndArrange, Some(session)) => reply(&channel, session.end_arrange())?,
            (Request::Changes(name), Some(session)) => {
                reply(&channel, session.databases.changes(&name))?
            }
            (Request::Stage(name), Some(session)) => reply(&channel, session.stage(&name))?,
        }
    }
}

fn reply(channel: &Mutex<Channel>, answer: Result<impl Serialize, Error>) -> io::Result<()> {
    lock(channel).send(&answer.map_err(Trouble::new))
}
