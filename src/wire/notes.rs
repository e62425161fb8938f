//! Calls that need no answer. They wait in a pipe until the supervisor needs them, so sending one
//! wakes nobody.

use std::io::{PipeWriter, Write};

use super::sinks::SinkCall;

/// Linux writes this much to a pipe whole or not at all. No other system's backend has the pipe.
const PIPE_BUF: usize = 4096;

/// Never blocks. False if the call is too long or the pipe is full, so that it must go another way.
pub(crate) fn leave_note(mut pipe: &PipeWriter, call: &SinkCall) -> bool {
    postcard::to_slice(call, &mut [0; PIPE_BUF]).is_ok_and(|note| pipe.write(note).is_ok())
}

/// Every call that waits, in order.
#[cfg(unix)]
pub(crate) fn take_notes(mut pipe: &std::io::PipeReader) -> std::io::Result<Vec<SinkCall>> {
    let mut bytes = vec![0; rustix::io::ioctl_fionread(pipe)? as usize];
    std::io::Read::read_exact(&mut pipe, &mut bytes)?;
    // Each note is whole, and its encoding says where it ends.
    let (mut rest, mut calls) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let (call, after) = postcard::take_from_bytes(rest).map_err(std::io::Error::other)?;
        calls.push(call);
        rest = after;
    }
    Ok(calls)
}
