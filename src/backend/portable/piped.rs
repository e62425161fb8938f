//! Relays a child's output with threads alone, as not every system can poll a pipe.

use std::io::{self, PipeWriter, Read};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::backend::output::Output;
use crate::model::Relay;
use crate::wire::Pipe;

/// How much may wait for a slow reader before the child has to.
const BACKLOG: usize = 256 << 10;
/// After the child's end, there is also room for all that its pipes can hold.
const LAST_BACKLOG: usize = 4 << 20;

/// `None` ends the relay.
type Message = Option<(Pipe, Vec<u8>)>;

/// Dropping it waits until all that has been read is passed on.
pub(super) struct Piped {
    flow: Arc<Flow>,
    sender: mpsc::Sender<Message>,
    printing: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Flow {
    open_pipes: AtomicUsize,
    backlog: AtomicUsize,
    child_has_ended: AtomicBool,
    is_refused: [AtomicBool; 2],
}

impl Piped {
    /// The command holds the pipes open until it is dropped.
    pub fn attach(command: &mut Command, relay: Relay, output: &Arc<Output>) -> io::Result<Self> {
        let (flow, (sender, printed)) = (Arc::<Flow>::default(), mpsc::channel());
        let stdout = flow.open(Pipe::Stdout, sender.clone())?;
        let stderr = match relay.is_joined() {
            true => stdout.try_clone()?,
            false => flow.open(Pipe::Stderr, sender.clone())?,
        };
        command.stdout(stdout).stderr(stderr);
        let (shared, output) = (flow.clone(), output.clone());
        let printing = thread::Builder::new().spawn(move || shared.pass_on(printed, &output))?;
        Ok(Self { flow, sender, printing: Some(printing) })
    }

    /// For when the child has ended: whether every other process has closed the pipes too.
    pub fn has_ended(&self) -> bool {
        self.flow.child_has_ended.store(true, SeqCst);
        self.flow.open_pipes.load(SeqCst) == 0
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        let _ = self.sender.send(None);
        let _ = self.printing.take().map(JoinHandle::join);
    }
}

impl Flow {
    fn open(self: &Arc<Self>, pipe: Pipe, to: mpsc::Sender<Message>) -> io::Result<PipeWriter> {
        let ((mut reader, writer), flow) = (io::pipe()?, self.clone());
        self.open_pipes.fetch_add(1, SeqCst);
        thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while !flow.is_refused[pipe as usize].load(SeqCst)
                && let Ok(length @ 1..) = reader.read(&mut buffer)
            {
                flow.backlog.fetch_add(length, SeqCst);
                if to.send(Some((pipe, buffer[..length].to_vec()))).is_err() {
                    break;
                }
                while flow.is_full() && !flow.is_refused[pipe as usize].load(SeqCst) {
                    thread::sleep(Duration::from_millis(1));
                }
            }
            flow.open_pipes.fetch_sub(1, SeqCst);
        })?;
        Ok(writer)
    }

    fn is_full(&self) -> bool {
        let most = if self.child_has_ended.load(SeqCst) { LAST_BACKLOG } else { BACKLOG };
        self.backlog.load(SeqCst) > most
    }

    fn pass_on(&self, printed: mpsc::Receiver<Message>, output: &Output) {
        while let Ok(Some((pipe, bytes))) = printed.recv() {
            output.push(pipe, &bytes);
            self.backlog.fetch_sub(bytes.len(), SeqCst);
            self.is_refused[pipe as usize].store(output.is_refused(pipe), SeqCst);
        }
        self.is_refused.iter().for_each(|is_refused| is_refused.store(true, SeqCst));
    }
}
