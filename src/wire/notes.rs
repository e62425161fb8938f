//! Calls that need no answer. They wait in a pipe until the supervisor needs them, so sending one
//! wakes nobody.

use std::io::{self, PipeReader, PipeWriter, Read, Write};

use super::channel::{Channel, frame};
use super::sinks::SinkCall;

/// Does not block. False if the call has to go another way, being long or finding the pipe full.
pub(crate) fn leave_note(mut pipe: &PipeWriter, call: &SinkCall) -> bool {
    // Up to this size a write goes through whole or not at all.
    frame(call).is_ok_and(|note| note.len() <= libc::PIPE_BUF && pipe.write(&note).is_ok())
}

/// Every call that waits, in order.
pub(crate) fn take_notes(mut pipe: &PipeReader) -> io::Result<Vec<SinkCall>> {
    let mut bytes = vec![0; rustix::io::ioctl_fionread(pipe)? as usize];
    pipe.read_exact(&mut bytes)?;
    let (mut notes, mut calls) = (Channel(&bytes[..]), Vec::new());
    while !notes.0.is_empty() {
        calls.push(notes.receive()?);
    }
    Ok(calls)
}
