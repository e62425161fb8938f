//! Passes the server's replies on, in RESP2 or RESP3 and in constant memory.
//!
//! A reply of our own has to take its turn among the server's, in a pipeline, a transaction or a
//! subscription. So the relay sends a made-up command in place of the client's, and swaps the
//! server's complaint about it for that reply. A transaction is then aborted, as on a replica.

use std::{io, mem};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::io::{BufReader, BufWriter};

use crate::resp::number;

const MADE_UP: &str = "dry-test-answer-";
/// Longer lines go in pieces.
const LONGEST_PIECE: u64 = 64 << 10;

/// A reply that the relay gives in the server's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Answer {
    Ok,
    ReadOnly,
    NotPermitted,
    Unknown,
    ProtocolError,
    /// Says nothing. A `RESET` follows, and then a login whose reply is not the client's.
    BeforeReset,
}

impl Answer {
    const ALL: [Self; 6] = [
        Self::Ok,
        Self::ReadOnly,
        Self::NotPermitted,
        Self::Unknown,
        Self::ProtocolError,
        Self::BeforeReset,
    ];

    /// The command to send for it.
    pub fn command(self) -> Vec<u8> {
        format!("{MADE_UP}{}", self as u8).into()
    }

    fn line(self) -> &'static str {
        match self {
            Self::Ok => "+OK\r\n",
            Self::ReadOnly => "-READONLY You can't write against a read only replica.\r\n",
            Self::NotPermitted => "-NOPERM dry-test refuses commands about the whole server\r\n",
            Self::Unknown => "-ERR unknown command or subcommand\r\n",
            Self::ProtocolError => "-ERR Protocol error\r\n",
            Self::BeforeReset => "",
        }
    }

    fn asked_for_by(line: &[u8]) -> Option<Self> {
        let name = line.strip_prefix(b"-ERR unknown command ")?.get(1..)?;
        let digit = name.strip_prefix(MADE_UP.as_bytes())?.get(..1)?;
        Self::ALL.get(number::<usize>(digit)?).copied()
    }
}

/// Copies until the server closes.
pub(super) async fn copy(
    server: impl AsyncRead + Unpin,
    client: impl AsyncWrite + Unpin,
    on_reply: impl Fn(),
) -> io::Result<()> {
    let mut server = BufReader::with_capacity(64 << 10, server);
    let mut client = BufWriter::with_capacity(64 << 10, client);
    let (mut piece, mut starts_line) = (Vec::new(), true);
    let (mut is_reset_due, mut is_login_next) = (false, false);
    loop {
        if server.buffer().is_empty() {
            client.flush().await?;
        }
        piece.clear();
        if (&mut server).take(LONGEST_PIECE).read_until(b'\n', &mut piece).await? == 0 {
            return client.shutdown().await;
        }
        on_reply();
        let line = if starts_line { &piece[..] } else { &[] };
        starts_line = piece.ends_with(b"\n");
        if mem::take(&mut is_login_next) {
            continue;
        }
        let answer = Answer::asked_for_by(line);
        is_login_next = line == b"+RESET\r\n" && mem::take(&mut is_reset_due);
        is_reset_due |= answer == Some(Answer::BeforeReset);
        client.write_all(answer.map_or(&piece[..], |answer| answer.line().as_bytes())).await?;
        // These announce so many bytes of data, in which nothing must be swapped.
        if let [b'$' | b'=' | b'!', length @ .., b'\r', b'\n'] = line {
            let mut left = number::<usize>(length).map_or(0, |length| length.saturating_add(2));
            while left > 0 {
                let data = server.fill_buf().await?;
                let length = data.len().min(left);
                if length == 0 {
                    break;
                }
                client.write_all(&data[..length]).await?;
                server.consume(length);
                left -= length;
            }
        }
    }
}
