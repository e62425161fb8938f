//! Relays a child's output with threads alone, for the portable guard.

use std::io::{self, PipeWriter, Read};
use std::process::{Child, Command};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::output::Output;
use crate::wire::{Pipe, Relay};

/// How much may wait for a slow reader before the child has to.
const BACKLOG: usize = 256 << 10;
/// After the child's end, there is also room for all that its pipes can hold.
const LAST_BACKLOG: usize = 4 << 20;

/// `None` ends the relay.
type Message = Option<(Pipe, Vec<u8>)>;

#[derive(Default)]
pub(super) struct Piped {
    open_pipes: AtomicUsize,
    backlog: AtomicUsize,
    child_has_ended: AtomicBool,
    is_refused: [AtomicBool; 2],
}

impl Piped {
    /// For when the child has ended: whether every other process has closed the pipes too.
    pub fn has_ended(&self) -> bool {
        self.child_has_ended.store(true, SeqCst);
        self.open_pipes.load(SeqCst) == 0
    }

    fn open(self: &Arc<Self>, pipe: Pipe, to: mpsc::Sender<Message>) -> io::Result<PipeWriter> {
        let ((mut reader, writer), piped) = (io::pipe()?, self.clone());
        self.open_pipes.fetch_add(1, SeqCst);
        thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while !piped.is_refused[pipe as usize].load(SeqCst)
                && let Ok(length @ 1..) = reader.read(&mut buffer)
            {
                piped.backlog.fetch_add(length, SeqCst);
                if to.send(Some((pipe, buffer[..length].to_vec()))).is_err() {
                    break;
                }
                while piped.is_full() && !piped.is_refused[pipe as usize].load(SeqCst) {
                    thread::sleep(Duration::from_millis(1));
                }
            }
            piped.open_pipes.fetch_sub(1, SeqCst);
        })?;
        Ok(writer)
    }

    fn is_full(&self) -> bool {
        let most = if self.child_has_ended.load(SeqCst) { LAST_BACKLOG } else { BACKLOG };
        self.backlog.load(SeqCst) > most
    }

    fn pass_on(&self, printed: mpsc::Receiver<Message>, output: &mut Output) {
        while let Ok(Some((pipe, bytes))) = printed.recv() {
            output.push(pipe, &bytes);
            self.backlog.fetch_sub(bytes.len(), SeqCst);
            self.is_refused[pipe as usize].store(output.is_refused(pipe), SeqCst);
        }
        self.is_refused.iter().for_each(|is_refused| is_refused.store(true, SeqCst));
    }
}

/// Starts the command and runs `watch`, which a stalled reader never holds up. Returns once all
/// that was read until its end has been passed on.
pub(super) fn with_piped_output<T>(
    mut command: Command,
    relay: Relay,
    output: &mut Output,
    watch: impl FnOnce(&mut Child, &Piped) -> io::Result<T>,
) -> io::Result<T> {
    let (piped, (sender, printed)) = (Arc::<Piped>::default(), mpsc::channel());
    let stdout = piped.open(Pipe::Stdout, sender.clone())?;
    let stderr = match relay.is_joined() {
        true => stdout.try_clone()?,
        false => piped.open(Pipe::Stderr, sender.clone())?,
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || piped.pass_on(printed, output))?;
        let child = command.stdout(stdout).stderr(stderr).spawn();
        // It holds the pipes open.
        drop(command);
        let watched = child.and_then(|mut child| watch(&mut child, &piped));
        let _ = sender.send(None);
        watched
    })
}
