//! The one way in which dry-test says that it could not do its job.

use std::fmt::Display;
use std::io::ErrorKind;

use super::github::inert;
use super::text::escape_controls;
use crate::secret::Redactor;
use crate::wire::Pipe;

/// A failure without what looks like a secret, and with no control but its line breaks.
pub(crate) fn complaint(failure: impl Display) -> String {
    let text = Redactor::new().text(&failure.to_string());
    text.split('\n').map(escape_controls).collect::<Vec<_>>().join("\n")
}

pub(crate) fn complain(failure: impl Display) {
    Pipe::Stderr.write_line(&inert(&format!("dry-test: {}", complaint(failure))));
}

/// Says which output could not be written. True if that must fail the run: a reader that has left,
/// as `head` does, wanted no more, and a timeout has failed it already.
pub(crate) fn complain_of_lost_output() -> bool {
    let mut fails = false;
    for (pipe, name) in Pipe::BOTH.into_iter().zip(["output", "error"]) {
        if let Some(error) = pipe.failure().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
            complain(format_args!("cannot write to standard {name}: {error}"));
            fails |= error.kind() != ErrorKind::TimedOut;
        }
    }
    fails
}
