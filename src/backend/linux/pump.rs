//! Moves a job's output from its pipes to their reader.
//!
//! That takes a thread of its own, since the reader may stall and the guard must not. While the
//! thread is blocked the pipes fill, and the job waits as it would unguarded.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

use super::fork::Pipes;
use crate::backend::output::Output;
use crate::wire::Pipe;

/// Its thread starts with the first output, as most tests print nothing.
pub(super) struct Pump {
    unstarted: Option<Flow>,
    /// Closing the pipe tells the thread to pass on what is left and end.
    running: Option<(PipeWriter, JoinHandle<Option<Pipes>>)>,
}

struct Flow {
    pipes: Pipes,
    output: Arc<Output>,
    has_closed_a_pipe: bool,
}

impl Pump {
    pub fn new(pipes: Pipes, output: &Arc<Output>) -> Self {
        let flow = Flow { pipes, output: output.clone(), has_closed_a_pipe: false };
        Self { unstarted: Some(flow), running: None }
    }

    /// When one of these can be read, it is time to [`Self::start`].
    pub fn waiting_on(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.unstarted.as_ref().map_or([None; 2], Flow::descriptors)
    }

    pub fn start(&mut self) -> io::Result<()> {
        let (stop, running) = io::pipe()?;
        if let Some(flow) = self.unstarted.take() {
            self.running = Some((running, thread::Builder::new().spawn(move || flow.run(&stop))?));
        }
        Ok(())
    }

    /// Returns once all that was printed has been passed on. Gives the pipes back if all are open.
    pub fn finish(&mut self) -> Option<Pipes> {
        let Some((running, thread)) = self.running.take() else {
            return self.unstarted.take()?.drain();
        };
        drop(running);
        thread.join().ok()?
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Flow {
    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd))
    }

    /// The pipes outlive the job, so their end cannot be waited for.
    fn run(mut self, stop: &PipeReader) -> Option<Pipes> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let open = [Some(stop.as_fd())].into_iter().chain(self.descriptors()).flatten();
            let mut watched: Vec<_> =
                open.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let _ = retry_on_intr(|| poll(&mut watched, None));
            if !watched[0].revents().is_empty() {
                return self.drain();
            }
            for pipe in Pipe::BOTH {
                self.pass_on(pipe, &mut buffer);
            }
        }
    }

    /// Takes only what is there now, in case an orphan writes on.
    fn drain(mut self) -> Option<Pipes> {
        for pipe in Pipe::BOTH {
            if let Some(Ok(length @ 1..)) = self.pipes[pipe as usize].as_ref().map(ioctl_fionread) {
                self.pass_on(pipe, &mut vec![0; length as usize]);
            }
        }
        (!self.has_closed_a_pipe).then_some(self.pipes)
    }

    fn pass_on(&mut self, pipe: Pipe, buffer: &mut [u8]) {
        let reader = &mut self.pipes[pipe as usize];
        let read = reader.as_mut().map(|reader| reader.read(buffer));
        if let Some(Ok(length)) = read {
            self.output.push(pipe, &buffer[..length]);
        }
        if matches!(read, Some(Ok(0))) || self.output.is_refused(pipe) {
            self.has_closed_a_pipe |= reader.take().is_some();
        }
    }
}
