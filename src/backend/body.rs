//! Runs a test's body in its own process, as libtest would have.

use std::any::Any;
use std::io::{self, PipeWriter};
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use super::interface::GRACE;
use crate::model::{Body, Outcome};
use crate::sys::{self, LaterConstructors};
use crate::wire::{Finished, Trouble};

/// Set in a test's own process, or in the worker that it is forked from.
pub(crate) static TEST_CONTEXT: OnceLock<TestContext> = OnceLock::new();

/// What a test knows without asking its supervisor.
pub(crate) struct TestContext {
    pub workspace: PathBuf,
    pub notes: Option<&'static PipeWriter>,
}

pub(super) static CALLS_IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

/// Runs a call to the supervisor, whose reply will wake the calling thread.
pub(crate) fn awaiting_supervisor<T>(call: impl FnOnce() -> T) -> T {
    CALLS_IN_FLIGHT.fetch_add(1, Ordering::SeqCst);
    let reply = call();
    CALLS_IN_FLIGHT.fetch_sub(1, Ordering::SeqCst);
    reply
}

/// What can be worked out once for many bodies, before their processes are forked.
pub(super) fn prepare_for_bodies(context: TestContext) -> LaterConstructors {
    TEST_CONTEXT.get_or_init(|| context);
    LaterConstructors::find()
}

/// Runs the body, then `report`, and exits. `report` tells the supervisor, and returns when the
/// process may exit. Its second argument says whether other threads or an alarm may still act.
pub(super) fn run_body(
    Body { code, thread_name }: Body,
    constructors: LaterConstructors,
    report: impl FnOnce(Finished, &dyn Fn() -> bool) -> io::Result<()>,
) -> ! {
    constructors.run();
    let own = process::id();
    let running = thread::Builder::new().name(thread_name).spawn(move || {
        let outcome = match panic::catch_unwind(|| sys::call(code)) {
            Ok(Some(ExitCode::SUCCESS)) => Ok(Outcome::Returned),
            Ok(Some(_)) => Ok(Outcome::ReturnedFailure),
            Ok(None) => Err(Trouble::new("its code is not part of the supervisor's executable")),
            Err(payload) => Ok(panicked(&*payload)),
        };
        // A fork that returns through the body does not speak for the test.
        if process::id() != own {
            process::exit(0);
        }
        (outcome, sys::thread_id())
    });
    let (outcome, joined) = match running {
        Ok(thread) => thread.join().unwrap_or_else(|payload| (Ok(panicked(&*payload)), 0)),
        Err(error) => (Err(Trouble::new(format!("cannot start the test's thread: {error}"))), 0),
    };
    let may_act = || sys::has_other_threads(joined) || sys::wakers::is_alarm_due(GRACE);
    // It fails only if the supervisor has gone.
    let _ = report(Finished { outcome, waits: may_act() }, &may_act);
    process::exit(0)
}

fn panicked(payload: &dyn Any) -> Outcome {
    let text = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| payload.downcast_ref::<&str>().copied());
    Outcome::Panicked(text.unwrap_or_default().to_owned())
}
