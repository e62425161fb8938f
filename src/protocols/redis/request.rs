//! Reads a client's commands. Each is sent on in our own encoding, so the server cannot read the
//! same bytes as another command.

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::resp::{Words, number, split};

/// The server's own limits.
const LONGEST_LINE: u64 = 64 << 10;
const LONGEST_WORD: u64 = 512 << 20;
const LONGEST_COMMAND: u64 = 1 << 30;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("it began a command that was cut off")]
    CutOff,
    #[error("it sent a command that is longer than Redis allows")]
    TooLong,
    #[error("it sent something that is no Redis command")]
    NoCommand,
}

/// An empty line, or an empty list, is a command without words.
pub(super) async fn read(input: &mut (impl AsyncBufRead + Unpin)) -> Result<Words, Malformed> {
    let first = line(input).await?;
    let Some(count) = first.strip_prefix(b"*") else {
        return split(&first).ok_or(Malformed::NoCommand);
    };
    let (mut words, mut total) = (Vec::new(), 0);
    for _ in 0..number::<i32>(count).ok_or(Malformed::NoCommand)? {
        let head = line(input).await?;
        let length: u64 = head.strip_prefix(b"$").and_then(number).ok_or(Malformed::NoCommand)?;
        total += length.min(LONGEST_WORD) + size_of::<Vec<u8>>() as u64;
        if length > LONGEST_WORD || total > LONGEST_COMMAND {
            return Err(Malformed::TooLong);
        }
        // It grows with what arrives, not with what was announced.
        let mut word = Vec::with_capacity(length.min(LONGEST_LINE) as usize + 2);
        let read = (&mut *input).take(length + 2).read_to_end(&mut word).await;
        if read.ok() != Some(length as usize + 2) {
            return Err(Malformed::CutOff);
        }
        if !word.ends_with(b"\r\n") {
            return Err(Malformed::NoCommand);
        }
        word.truncate(length as usize);
        words.push(word);
    }
    Ok(words)
}

/// Without its ending.
async fn line(input: &mut (impl AsyncBufRead + Unpin)) -> Result<Vec<u8>, Malformed> {
    let mut line = Vec::new();
    let _ = input.take(LONGEST_LINE).read_until(b'\n', &mut line).await;
    if line.pop_if(|last| *last == b'\n').is_none() {
        let is_too_long = line.len() as u64 == LONGEST_LINE;
        return Err(if is_too_long { Malformed::TooLong } else { Malformed::CutOff });
    }
    line.pop_if(|last| *last == b'\r');
    Ok(line)
}
