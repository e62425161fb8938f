//! Runs a test's body in its own process, as libtest would have.

use std::any::Any;
use std::io::PipeWriter;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::OnceLock;
use std::{panic, thread};

use super::ending::report_and_wait;
use crate::model::Outcome;
use crate::sys::{self, CodeOffset, LaterConstructors};
use crate::wire::{Body, Stream};

/// Set in a test's own process only.
pub(crate) static GIVEN: OnceLock<Given> = OnceLock::new();

/// What a test knows without asking its supervisor.
#[derive(Default)]
pub(crate) struct Given {
    pub workspace: PathBuf,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub notes: Option<&'static PipeWriter>,
}

/// All that can be done before the test's process exists.
pub(crate) struct PreparedBody {
    code: CodeOffset,
    thread: thread::Builder,
    given: Given,
    constructors: LaterConstructors,
}

impl PreparedBody {
    pub fn new(body: Body, given: Given) -> Self {
        let thread = thread::Builder::new().name(body.thread_name);
        Self { code: body.code, thread, given, constructors: LaterConstructors::find() }
    }

    pub fn run(self, supervisor: &mut dyn Stream) -> ! {
        let Self { code, thread, given, constructors } = self;
        let _ = GIVEN.set(given);
        constructors.run();
        let own = process::id();
        let running = thread.spawn(move || {
            let ended = panic::catch_unwind(|| code.call());
            // A fork that returns through the body does not speak for the test.
            if process::id() != own {
                process::exit(0);
            }
            (ended, sys::thread_id())
        });
        let (outcome, joined) = match running.map(thread::JoinHandle::join) {
            Ok(Ok((Ok(ExitCode::SUCCESS), thread))) => (Ok(Outcome::Returned), thread),
            Ok(Ok((Ok(_), thread))) => (Ok(Outcome::ReturnedFailure), thread),
            Ok(Ok((Err(payload), thread))) => (Ok(panicked(&*payload)), thread),
            Ok(Err(payload)) => (Ok(panicked(&*payload)), 0),
            Err(error) => (Err(format!("cannot start the test's thread: {error}")), 0),
        };
        // It fails only if the supervisor has gone.
        let _ = report_and_wait(supervisor, outcome, joined);
        process::exit(0)
    }
}

fn panicked(payload: &dyn Any) -> Outcome {
    let text = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| payload.downcast_ref::<&str>().copied());
    Outcome::Panicked(text.unwrap_or_default().to_owned())
}
