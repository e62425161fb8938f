//! A client's byte stream, made safe to serve.
//!
//! A client that dies or stalls reads as an ordinary end of input, and writing to it succeeds. So
//! the protocols go on to parse and record whatever it had sent.

use std::io::{self, BufRead};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::task::JoinHandle;
use tokio::time::{Sleep, sleep};

use super::connection::{Connection, Transport};

type Watcher = Box<dyn FnMut(&[u8]) + Send>;

pub(super) struct Socket {
    transport: Box<dyn Transport>,
    connection: Arc<Connection>,
    /// Read from the transport, but not yet consumed.
    ahead: BytesMut,
    silence: Option<Pin<Box<Sleep>>>,
    end: End,
    watcher: Option<Watcher>,
    is_unwritable: bool,
}

enum End {
    NotYet,
    /// The end of input will be held back until all before it has been handled.
    WillWait,
    Waiting(JoinHandle<()>),
    Reached,
}

impl Socket {
    pub fn new(transport: Box<dyn Transport>, connection: Arc<Connection>) -> Self {
        let ahead = BytesMut::new();
        Self {
            transport,
            connection,
            ahead,
            silence: None,
            end: End::NotYet,
            watcher: None,
            is_unwritable: false,
        }
    }

    /// Holds the end of input back until every task has handled what came before it.
    pub fn delay_end(&mut self) {
        self.end = End::WillWait;
    }

    /// Shows `watcher` every byte that is not consumed yet.
    pub fn watch(&mut self, mut watcher: Watcher) {
        watcher(&self.ahead);
        self.watcher = Some(watcher);
    }

    pub fn ahead(&self) -> &[u8] {
        &self.ahead
    }

    /// Reads further ahead. False at the end of input.
    pub async fn fill(&mut self) -> bool {
        let mut ahead = std::mem::take(&mut self.ahead);
        ahead.reserve(8 << 10);
        let read = self.read_buf(&mut ahead).await;
        self.ahead = ahead;
        matches!(read, Ok(1..))
    }

    /// The next line with its ending, or else what there is when input ends or passes `limit`.
    pub async fn line(&mut self, limit: usize) -> Bytes {
        let mut length = 0;
        loop {
            length += (&self.ahead[length..]).skip_until(b'\n').unwrap_or_default();
            if self.ahead[..length].ends_with(b"\n") || length > limit || !self.fill().await {
                return self.ahead.split_to(length).freeze();
            }
        }
    }

    /// Ready with false at the end of input, or once the client has been silent for too long.
    fn poll_transport(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<bool> {
        let before = buffer.filled().len();
        if let Poll::Ready(result) = Pin::new(&mut self.transport).poll_read(context, buffer) {
            self.silence = None;
            if let Err(error) = result
                && error.kind() == io::ErrorKind::InvalidData
            {
                self.connection.report(&format!("broken TLS: {error}"));
            }
            if let Some(watcher) = &mut self.watcher {
                watcher(&buffer.filled()[before..]);
            }
            return Poll::Ready(buffer.filled().len() > before);
        }
        loop {
            let Some(limit) = self.connection.silence_limit() else {
                self.silence = None;
                return Poll::Pending;
            };
            let silence = self.silence.get_or_insert_with(|| Box::pin(sleep(limit)));
            ready!(silence.as_mut().poll(context));
            self.silence = None;
            if !self.connection.is_replying() {
                return Poll::Ready(false);
            }
        }
    }

    /// Turns a failed write into a success with the result `instead`.
    fn ignore_failure<T>(
        &mut self,
        written: Poll<io::Result<T>>,
        instead: T,
    ) -> Poll<io::Result<T>> {
        Poll::Ready(Ok(ready!(written).unwrap_or_else(|_| {
            self.is_unwritable = true;
            instead
        })))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.ahead.is_empty() || buffer.remaining() == 0 {
            let length = self.ahead.len().min(buffer.remaining());
            buffer.put_slice(&self.ahead[..length]);
            self.ahead.advance(length);
            return Poll::Ready(Ok(()));
        }
        loop {
            self.end = match &mut self.end {
                End::Reached => return Poll::Ready(Ok(())),
                End::Waiting(quiet) => {
                    let _ = ready!(Pin::new(quiet).poll(context));
                    End::Reached
                }
                End::NotYet | End::WillWait => {
                    if ready!(self.poll_transport(context, buffer)) {
                        self.connection.heard();
                        return Poll::Ready(Ok(()));
                    }
                    let tasks = self.connection.context.tasks.clone();
                    match self.end {
                        End::WillWait => End::Waiting(tokio::spawn(tasks.quiet())),
                        _ => End::Reached,
                    }
                }
            };
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.is_unwritable {
            return Poll::Ready(Ok(bytes.len()));
        }
        let written = Pin::new(&mut self.transport).poll_write(context, bytes);
        self.ignore_failure(written, bytes.len())
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.transport).poll_flush(context);
        self.ignore_failure(flushed, ())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shut = Pin::new(&mut self.transport).poll_shutdown(context);
        self.ignore_failure(shut, ())
    }
}
