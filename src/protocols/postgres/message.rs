//! The messages of PostgreSQL's protocol: a tag, a length that counts itself, and a body.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::protocols::connection::Connection;

/// The server's own limit.
const LARGEST: usize = 1 << 30;
const LARGEST_START: usize = 10_000;
const HEAD: usize = 5;
const CHUNK: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Message(Bytes);

impl Message {
    pub fn new(tag: u8, parts: &[&[u8]]) -> Self {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let mut whole = BytesMut::with_capacity(HEAD + length);
        whole.put_u8(tag);
        whole.put_u32(4 + length as u32);
        parts.iter().for_each(|part| whole.extend_from_slice(part));
        Self(whole.freeze())
    }

    /// Tells the client why the connection ends.
    pub fn fatal(text: &str) -> Self {
        Self::new(b'E', &[b"SFATAL\0VFATAL\0C08006\0Mdry-test: ", text.as_bytes(), b"\0\0"])
    }

    pub fn tag(&self) -> u8 {
        self.0[0]
    }

    pub fn body(&self) -> &[u8] {
        &self.0[HEAD..]
    }

    pub fn whole(&self) -> &[u8] {
        &self.0
    }

    /// One field of an error, such as `C` for its code and `M` for its text.
    pub fn field(&self, kind: u8) -> String {
        let mut fields = self.body().split(|&byte| byte == 0);
        let text = fields.find_map(|field| field.strip_prefix(&[kind]));
        String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
    }
}

pub(super) fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a message was malformed")
}

/// Splits off a string that ends in NUL.
pub(super) fn split_text(bytes: &[u8]) -> io::Result<(&[u8], &[u8])> {
    let text = std::ffi::CStr::from_bytes_until_nul(bytes).map_err(|_| malformed())?.to_bytes();
    Ok((text, &bytes[text.len() + 1..]))
}

/// A statement that fails as the server's own refusals do, and so aborts its transaction too.
pub(super) fn failing_statement(code: &str, text: &str) -> String {
    let text = text.replace(['\'', '\\', '$'], "");
    format!("DO $$BEGIN RAISE USING ERRCODE = '{code}', MESSAGE = '{text}'; END$$")
}

/// What has been read from one side, and not yet taken.
#[derive(Default)]
pub(super) struct Inbox(BytesMut);

impl Inbox {
    #[cfg(test)]
    pub fn holding(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    /// The next message, if all of it is here.
    pub fn take(&mut self) -> io::Result<Option<Message>> {
        Ok(self.take_framed(1, LARGEST)?.map(Message))
    }

    /// What follows the length of a client's first message, which has no tag.
    pub fn take_start(&mut self) -> io::Result<Option<Bytes>> {
        Ok(self.take_framed(0, LARGEST_START)?.map(|whole| whole.slice(4..)))
    }

    fn take_framed(&mut self, tag: usize, limit: usize) -> io::Result<Option<Bytes>> {
        let Some(&[a, b, c, d]) = self.0.get(tag..tag + 4) else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if length < 4 || length > limit {
            return Err(malformed());
        }
        Ok((self.0.len() >= tag + length).then(|| self.0.split_to(tag + length).freeze()))
    }

    /// False at the end of input.
    pub async fn fill(&mut self, input: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        if self.0.capacity() - self.0.len() < CHUNK / 8 {
            self.0.reserve(CHUNK);
        }
        Ok(input.read_buf(&mut self.0).await? > 0)
    }

    /// As [`Self::fill`], from a client. Until then it is between messages, unless part of one waits.
    pub async fn fill_from_client(
        &mut self,
        input: &mut (impl AsyncRead + Unpin),
        connection: &Connection,
    ) -> bool {
        let note_if_whole = |inbox: &Self| inbox.0.is_empty().then(|| connection.understood());
        note_if_whole(self);
        let has_more = self.fill(input).await.unwrap_or(false);
        // The end of TLS takes bytes too, which begin no message.
        note_if_whole(self);
        has_more
    }

    pub async fn next(&mut self, input: &mut (impl AsyncRead + Unpin)) -> io::Result<Message> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            if !self.fill(input).await? {
                return Err(closed());
            }
        }
    }
}

pub(super) fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")
}

/// Writes all of `bytes`, and empties it.
pub(super) async fn send(
    output: &mut (impl AsyncWrite + Unpin),
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    if !bytes.is_empty() {
        output.write_all(bytes).await?;
        bytes.clear();
        output.flush().await?;
    }
    Ok(())
}
