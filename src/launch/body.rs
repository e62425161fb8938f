//! Runs a test's body in its own process, as libtest would have.

use std::any::Any;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::{LazyLock, OnceLock};
use std::{panic, thread};

use crate::effect::Outcome;
use crate::sys::{CodeOffset, LaterConstructors};
use crate::wire::{Body, Channel, Finished, Stream, frame};

/// Set in a test's own process only.
pub(crate) static WORKSPACE: OnceLock<PathBuf> = OnceLock::new();

/// All that can be done before the test's process exists.
pub(crate) struct PreparedBody {
    code: CodeOffset,
    thread: thread::Builder,
    workspace: PathBuf,
    constructors: LaterConstructors,
    /// The message for a body that simply returns.
    usual_end: &'static [u8],
}

impl PreparedBody {
    pub fn new(body: Body, workspace: PathBuf) -> Self {
        static USUAL_END: LazyLock<Vec<u8>> = LazyLock::new(|| {
            frame(&Finished { outcome: Ok(Outcome::Returned), waits: false }).unwrap_or_default()
        });
        let thread = thread::Builder::new().name(body.thread_name);
        Self {
            code: body.code,
            thread,
            workspace,
            constructors: LaterConstructors::find(),
            usual_end: &USUAL_END,
        }
    }

    pub fn run(self, supervisor: &mut dyn Stream) -> ! {
        let Self { code, thread, workspace, constructors, usual_end } = self;
        let _ = WORKSPACE.set(workspace);
        constructors.run();
        let own = process::id();
        let running = thread.spawn(move || {
            let ended = panic::catch_unwind(|| code.call());
            // A fork that returns through the body does not speak for the test.
            if process::id() != own {
                process::exit(0);
            }
            (ended, has_other_threads())
        });
        let finished = match running.map(|running| running.join()) {
            Ok(Ok((Ok(ExitCode::SUCCESS), false))) => {
                let _ = supervisor.write_all(usual_end);
                process::exit(0)
            }
            Ok(Ok((Ok(ExitCode::SUCCESS), waits))) => {
                Finished { outcome: Ok(Outcome::Returned), waits }
            }
            Ok(Ok((Ok(_), waits))) => Finished { outcome: Ok(Outcome::ReturnedFailure), waits },
            Ok(Ok((Err(payload), waits))) => Finished { outcome: Ok(panicked(&*payload)), waits },
            Ok(Err(payload)) => Finished { outcome: Ok(panicked(&*payload)), waits: false },
            Err(error) => Finished {
                outcome: Err(format!("cannot start the test's thread: {error}")),
                waits: false,
            },
        };
        let mut supervisor = Channel(supervisor);
        if supervisor.send(&finished).is_ok() && finished.waits {
            let _ = supervisor.receive::<()>();
        }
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

/// Beside the main thread and the body's.
fn has_other_threads() -> bool {
    #[cfg(target_os = "linux")]
    return crate::sys::thread_count() > 2;
    #[cfg(not(target_os = "linux"))]
    false
}
