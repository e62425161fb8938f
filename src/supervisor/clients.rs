//! Serves one connection from a sealed or guarded process.

use std::io::{self, Read, Write};
use std::sync::Arc;

use super::job::Runner;
use super::run::Run;
use super::session::Session;
use crate::model::{Actor, Observed};
use crate::verdict::Verdict;
use crate::wire::{Channel, Job, Progress, Request};

/// Who is at the other end.
#[derive(Clone)]
pub(super) enum Client {
    Sealed(Arc<Run>),
    Guarded(Arc<Session>, Actor),
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) fn serve_in_background(
    stream: impl Read + Write + Send + 'static,
    client: Client,
) -> io::Result<()> {
    std::thread::Builder::new().spawn(move || serve(stream, client)).map(drop)
}

/// Returns when the client has gone.
pub(super) fn serve(stream: impl Read + Write + Send, client: Client) {
    let mut channel = Channel(stream);
    let mut runner = Runner::new(match &client {
        Client::Sealed(run) => run.clone(),
        Client::Guarded(session, _) => session.run.clone(),
    });
    while let Ok(request) = channel.receive() {
        if answer(&mut channel, request, &client, &mut runner).is_err() {
            return;
        }
    }
}

fn answer<S: Read + Write + Send>(
    channel: &mut Channel<S>,
    request: Request,
    client: &Client,
    runner: &mut Runner,
) -> io::Result<()> {
    match (request, client) {
        (Request::Run(job), _) => run(channel, runner, &job, Progress::Done),
        (Request::RunTest(test, relay), _) => {
            let job = Job::of_test(test.test(), relay);
            run(channel, runner, &job, |observed| match &observed {
                Ok(seen) if Verdict::of(&job.spec, seen, false).is_silent() => Progress::Passed,
                _ => Progress::Done(observed),
            })
        }
        (_, Client::Sealed(_)) => {
            channel.send(&Err::<(), _>("this works only inside a #[dry_test]"))
        }
        (Request::Sink(call), Client::Guarded(session, by)) => {
            let declared = call.declares_command().map_or(Ok(()), |name| session.add_stub(name));
            channel.send(&declared.map(|()| session.sinks.call(call, by)))
        }
        (Request::BeginCapture, Client::Guarded(session, _)) => {
            channel.send(&session.checkpoint().map(|()| session.ledger.begin_capture()))
        }
        (Request::EndCapture, Client::Guarded(session, _)) => channel
            .send(&session.checkpoint().map(|()| session.redacted(session.ledger.end_capture()))),
        (Request::Stage(name), Client::Guarded(session, _)) => channel.send(&session.stage(&name)),
        (Request::TakeBody, Client::Guarded(session, _)) => session.portable.hand_over(channel),
    }
}

fn run<S: Write + Send>(
    channel: &mut Channel<S>,
    runner: &mut Runner,
    job: &Job,
    last_word: impl FnOnce(Result<Observed, String>) -> Progress,
) -> io::Result<()> {
    let observed =
        runner.run(job, &mut |pipe, bytes| drop(channel.send(&Progress::Output(pipe, bytes))));
    channel.send(&last_word(observed))?;
    runner.tidy();
    Ok(())
}
