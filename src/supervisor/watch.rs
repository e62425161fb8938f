//! The one loop that follows a job of any kind, on either backend, from its start to its end.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use crate::backend::{Error, Event, GRACE, Launch, Processes};
use crate::model::{Action, Actor, Effect, Kind, Outcome};
use crate::wire::{Finished, stop_waiting_for_stalled_readers};

const BETWEEN_KILLS: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    /// The first process has ended, and others live on.
    Lingering,
    Killing,
}

/// Returns when every process of the job has ended, and its output has been passed on.
pub(super) fn watch(
    mut processes: Box<dyn Processes + '_>,
    launch: &Launch,
) -> Result<Outcome, Error> {
    let timeout = launch.spec.timeout;
    let after = |delay: Option<Duration>| Instant::now().checked_add(delay?);
    let (mut stage, mut deadline) = (Stage::Running, None);
    let (mut said, mut status, mut timed_out) = (None, ExitStatus::default(), None);
    processes.start()?;
    loop {
        match (processes.next_event(deadline)?, stage) {
            (Some(Event::Started | Event::Settled), _) => deadline = after(timeout),
            (Some(Event::BodyEnded(Finished { outcome, waits })), _) => {
                said = Some(outcome);
                // The grace of its other threads does not count against the timeout.
                deadline = deadline.filter(|_| !waits || stage != Stage::Running);
            }
            (Some(Event::Exited(end)), Stage::Running) => {
                (status, stage, deadline) = (end, Stage::Lingering, after(Some(GRACE)));
            }
            (Some(Event::Exited(_)), _) => {}
            (Some(Event::AllGone), _) => break,
            (None, _) => {
                match stage {
                    Stage::Running => timed_out = timeout,
                    Stage::Lingering => record_survivors(&*processes, launch),
                    Stage::Killing => {}
                }
                if timed_out.is_some() && matches!(launch.job.kind, Kind::Program) {
                    stop_waiting_for_stalled_readers();
                }
                processes.kill();
                (stage, deadline) = (Stage::Killing, after(Some(BETWEEN_KILLS)));
            }
        }
    }
    if let Some(limit) = timed_out {
        return Ok(Outcome::TimedOut(limit));
    }
    // What the body said of itself holds only if its process then ended well.
    let said = said.filter(|_| status.success()).transpose()?;
    Ok(said.unwrap_or(Outcome::of(status)))
}

fn record_survivors(processes: &dyn Processes, launch: &Launch) {
    for command in processes.survivors() {
        launch.ledger.record(Effect::new(Action::LeftRunning { command }, Actor::default()));
    }
}
