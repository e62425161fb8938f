//! Runs a test's body in its own process, as libtest would have.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::OnceLock;
use std::{env, thread};

use crate::effect::Outcome;
use crate::sys;
use crate::wire::{Body, Channel, Finished};

/// Set in a test's own process only.
pub(crate) static WORKSPACE: OnceLock<PathBuf> = OnceLock::new();

pub(crate) fn run_body<S: Read + Write>(body: Body, mut supervisor: Channel<S>) -> ! {
    WORKSPACE.get_or_init(|| env::current_dir().unwrap_or_default());
    #[cfg(target_os = "linux")]
    sys::ignore_broken_pipes();
    sys::run_later_constructors();
    let own = process::id();
    let running = thread::Builder::new().name(body.thread_name).spawn(move || body.code.call());
    let outcome = running.map_err(|error| format!("cannot start the test's thread: {error}")).map(
        |running| match running.join() {
            Ok(ExitCode::SUCCESS) => Outcome::Returned,
            Ok(_) => Outcome::ReturnedFailure,
            Err(payload) => {
                let text = payload
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or_else(|| payload.downcast_ref::<&str>().copied());
                Outcome::Panicked(text.unwrap_or_default().to_owned())
            }
        },
    );
    let _ = io::stdout().flush();
    // A fork that returns through the body does not speak for the test.
    if process::id() == own {
        let waits = has_other_threads();
        if supervisor.send(&Finished { outcome, waits }).is_ok() && waits {
            let _ = supervisor.receive::<()>();
        }
    }
    process::exit(0)
}

fn has_other_threads() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::stat(c"/proc/self/task").is_ok_and(|tasks| tasks.st_nlink > 3);
    #[cfg(not(target_os = "linux"))]
    false
}
