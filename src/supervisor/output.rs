//! Relays what a guarded process prints, without its secrets.

use std::mem;
use std::sync::Arc;

use crate::secret::{Redactor, Stream};
use crate::wire::{Pipe, Relay};

const MOST_HELD: usize = 1 << 20;

/// It may block for as long as its reader stalls, so it is called on a thread that has no other job.
pub(super) type Sink<'a> = &'a mut (dyn FnMut(Pipe, Vec<u8>) + Send);

pub(super) struct Output<'a> {
    relay: Relay,
    redactor: Arc<Redactor>,
    sink: Sink<'a>,
    streams: [Stream; 2],
    held: Vec<u8>,
}

impl<'a> Output<'a> {
    pub fn new(relay: Relay, redactor: Arc<Redactor>, sink: Sink<'a>) -> Self {
        let stream =
            if matches!(relay, Relay::Data { .. }) { Stream::of_data } else { Stream::new };
        Self { relay, redactor, sink, streams: [stream(), stream()], held: Vec::new() }
    }

    /// Whether a program's output can no longer be written. Its pipe must then be closed, so that
    /// it learns of that, as in `dry-test run -- yes | head`.
    pub fn is_refused(&self, pipe: Pipe) -> bool {
        matches!(self.relay, Relay::Data { .. }) && pipe.has_failed()
    }

    pub fn push(&mut self, pipe: Pipe, bytes: &[u8]) {
        match self.relay {
            Relay::Live { .. } | Relay::Data { .. } => self.pass_on(pipe, bytes),
            Relay::Held => {
                self.held.extend_from_slice(bytes);
                if self.held.len() >= MOST_HELD {
                    self.release();
                }
            }
        }
    }

    pub fn finish(mut self) {
        self.release();
        for pipe in Pipe::BOTH {
            let rest = self.streams[pipe as usize].finish(&self.redactor);
            self.send(pipe, rest);
        }
    }

    fn release(&mut self) {
        let held = mem::take(&mut self.held);
        if !held.is_empty() {
            self.pass_on(Pipe::Stdout, &held);
        }
    }

    fn pass_on(&mut self, pipe: Pipe, bytes: &[u8]) {
        let redacted = self.streams[pipe as usize].push(&self.redactor, bytes);
        self.send(pipe, redacted);
    }

    fn send(&mut self, pipe: Pipe, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            (self.sink)(pipe, bytes);
        }
    }
}
