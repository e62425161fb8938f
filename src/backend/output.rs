//! Relays what a guarded process prints, without its secrets.

use std::mem;
use std::sync::{Arc, Mutex};

use crate::lock;
use crate::model::Relay;
use crate::secret::{Redactor, Stream};
use crate::wire::{Pipe, Printer};

const MOST_HELD: usize = 1 << 20;

pub(crate) struct Output {
    relay: Relay,
    redactor: Arc<Redactor>,
    printer: Printer,
    streams: [Mutex<Stream>; 2],
    held: Mutex<Vec<u8>>,
}

impl Output {
    pub fn new(relay: Relay, redactor: Arc<Redactor>, printer: Printer) -> Arc<Self> {
        let stream =
            if matches!(relay, Relay::Data { .. }) { Stream::of_data } else { Stream::new };
        let streams = [stream().into(), stream().into()];
        Arc::new(Self { relay, redactor, printer, streams, held: Mutex::default() })
    }

    /// Whether a program's output can no longer be written. Its pipe must then be closed, so that
    /// it learns of that, as in `dry-test run -- yes | head`.
    pub(super) fn is_refused(&self, pipe: Pipe) -> bool {
        matches!(self.relay, Relay::Data { .. }) && pipe.failure().is_some()
    }

    pub(super) fn push(&self, pipe: Pipe, bytes: &[u8]) {
        if self.relay != Relay::Held {
            return self.pass_on(pipe, bytes);
        }
        let mut held = lock(&self.held);
        held.extend_from_slice(bytes);
        if held.len() >= MOST_HELD {
            self.pass_on(Pipe::Stdout, &mem::take(&mut *held));
        }
    }

    pub fn finish(&self) {
        self.pass_on(Pipe::Stdout, &mem::take(&mut *lock(&self.held)));
        for pipe in Pipe::BOTH {
            self.print(pipe, lock(&self.streams[pipe as usize]).finish(&self.redactor));
        }
    }

    fn pass_on(&self, pipe: Pipe, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.print(pipe, lock(&self.streams[pipe as usize]).push(&self.redactor, bytes));
        }
    }

    fn print(&self, pipe: Pipe, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            (self.printer)(pipe, bytes);
        }
    }
}
