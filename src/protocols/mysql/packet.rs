//! The framing that both sides of a connection share, and the packets that end a reply.

use std::io;

use mysql_common::constants::StatusFlags;
use mysql_common::io::ParseBuf;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// A frame of this length is continued in the next one.
const FULL_FRAME: usize = 0xff_ffff;
/// No server accepts or sends a longer packet.
pub(super) const LONGEST_PACKET: usize = 1 << 30;
const OUTPUT_BUFFER: usize = 64 << 10;

pub(super) const OK: u8 = 0x00;
pub(super) const EOF: u8 = 0xfe;
pub(super) const ERROR: u8 = 0xff;

/// One side of a connection. It never reads past a packet, so TLS can start after any of them.
pub(super) struct Wire<S> {
    pub stream: S,
    /// The number of the next frame. Each command starts again from zero.
    pub sequence: u8,
    output: Vec<u8>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    pub fn new(stream: S, sequence: u8) -> Self {
        Self { stream, sequence, output: Vec::new() }
    }

    /// The next packet, or `None` if the input ends before it begins.
    pub async fn read(&mut self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let (mut packet, mut header) = (Vec::new(), [0; 4]);
        loop {
            let filled = self.stream.read(&mut header).await?;
            if filled == 0 && packet.is_empty() {
                return Ok(None);
            }
            self.stream.read_exact(&mut header[filled..]).await?;
            self.sequence = header[3].wrapping_add(1);
            let length = u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize;
            let start = packet.len();
            if start + length > limit {
                return Err(malformed("a packet is too long"));
            }
            packet.resize(start + length, 0);
            self.stream.read_exact(&mut packet[start..]).await?;
            if length < FULL_FRAME {
                return Ok(Some(packet));
            }
        }
    }

    /// Queues a packet. The last one always waits for [`Self::flush`], so that a statement can be
    /// recorded before its client hears the outcome.
    pub async fn write(&mut self, packet: &[u8]) -> io::Result<()> {
        if self.output.len() > OUTPUT_BUFFER {
            self.flush().await?;
        }
        let closing_frame = packet.len().is_multiple_of(FULL_FRAME).then_some(&[][..]);
        for frame in packet.chunks(FULL_FRAME).chain(closing_frame) {
            self.output.extend_from_slice(&frame.len().to_le_bytes()[..3]);
            self.output.push(self.sequence);
            self.output.extend_from_slice(frame);
            self.sequence = self.sequence.wrapping_add(1);
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.output)).await?;
        self.stream.flush().await
    }

    pub async fn send(&mut self, packet: &[u8]) -> io::Result<()> {
        self.write(packet).await?;
        self.flush().await
    }
}

pub(super) fn malformed(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

/// The content of an error packet.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} (error {code})")]
pub(super) struct Refusal {
    pub code: u16,
    state: [u8; 5],
    pub message: String,
}

impl Refusal {
    pub fn new(code: u16, state: &[u8; 5], message: impl Into<String>) -> Self {
        Self { code, state: *state, message: message.into() }
    }

    /// `None` if the packet is no error.
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let [ERROR, low, high, rest @ ..] = packet else { return None };
        // An error in place of the greeting has no state.
        let stated = rest.strip_prefix(b"#").and_then(<[u8]>::split_first_chunk);
        let (state, message) = stated.unwrap_or((b"HY000", rest));
        Some(Self::new(u16::from_le_bytes([*low, *high]), state, String::from_utf8_lossy(message)))
    }

    pub fn packet(&self) -> Vec<u8> {
        [&[ERROR][..], &self.code.to_le_bytes(), b"#", &self.state, self.message.as_bytes()]
            .concat()
    }
}

pub(super) fn ok(status: StatusFlags) -> Vec<u8> {
    [&[OK, 0, 0][..], &status.bits().to_le_bytes(), &[0, 0]].concat()
}

pub(super) fn eof(status: StatusFlags) -> Vec<u8> {
    [&[EOF, 0, 0][..], &status.bits().to_le_bytes()].concat()
}

/// A row can start with the same byte, but is then at least 16 MB long.
pub(super) fn is_eof(packet: &[u8]) -> bool {
    packet.first() == Some(&EOF) && packet.len() < 9
}

/// Where an OK or EOF packet holds the session's status.
fn status_offset(packet: &[u8]) -> Option<usize> {
    let mut fields = ParseBuf(packet);
    if fields.checked_eat_u8()? == OK {
        fields.checked_eat_lenenc_int()?;
        fields.checked_eat_lenenc_int()?;
    } else {
        fields.checked_eat_u16_le()?;
    }
    Some(packet.len() - fields.len())
}

pub(super) fn status_bytes(packet: &mut [u8]) -> Option<&mut [u8; 2]> {
    let start = status_offset(packet)?;
    packet[start..].first_chunk_mut()
}

/// For an OK packet.
pub(super) fn has_warnings(packet: &[u8]) -> bool {
    status_offset(packet).and_then(|at| packet.get(at + 2..at + 4)).is_some_and(|it| it != [0, 0])
}
