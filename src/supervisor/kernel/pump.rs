//! Moves a job's output from its pipes to their reader.
//!
//! That takes a thread of its own, since the reader may stall and the guard must not. While the
//! thread is blocked the pipes fill, and the job waits as it would unguarded.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::{self, Scope};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

use crate::supervisor::output::Output;
use crate::wire::Pipe;

/// A job's output and, unless that takes both, its error output. Neither blocks.
pub(super) type Pipes = [Option<PipeReader>; 2];

/// Its thread starts with the first output, as most tests print nothing.
pub(super) struct Pump<'scope, 'env, 'o> {
    scope: &'scope Scope<'scope, 'env>,
    unstarted: Option<Flow<'env, 'o>>,
    /// Closing it tells the thread to pass on what is left and end.
    running: Option<PipeWriter>,
}

struct Flow<'a, 'o> {
    pipes: &'a mut Pipes,
    output: &'a mut Output<'o>,
}

/// Runs `watch`, and returns once all that was printed until its end has been passed on. A pipe
/// whose reader has gone is `None` afterwards.
pub(super) fn pumping<'o, T>(
    pipes: &mut Pipes,
    output: &mut Output<'o>,
    watch: impl FnOnce(&mut Pump<'_, '_, 'o>) -> T,
) -> T {
    thread::scope(|scope| {
        let mut pump = Pump { scope, unstarted: Some(Flow { pipes, output }), running: None };
        let watched = watch(&mut pump);
        if let Some(flow) = pump.unstarted {
            flow.drain();
        }
        watched
    })
}

impl Pump<'_, '_, '_> {
    /// When one of these can be read, it is time to [`Self::start`].
    pub fn waiting_on(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.unstarted.as_ref().map_or([None; 2], Flow::descriptors)
    }

    pub fn start(&mut self) -> io::Result<()> {
        let (stop, running) = io::pipe()?;
        if let Some(flow) = self.unstarted.take() {
            thread::Builder::new().spawn_scoped(self.scope, move || flow.run(&stop))?;
            self.running = Some(running);
        }
        Ok(())
    }
}

impl Flow<'_, '_> {
    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd))
    }

    /// The pipes outlive the job, so their end cannot be waited for.
    fn run(mut self, stop: &PipeReader) {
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
    fn drain(mut self) {
        for pipe in Pipe::BOTH {
            if let Some(Ok(length @ 1..)) = self.pipes[pipe as usize].as_ref().map(ioctl_fionread) {
                self.pass_on(pipe, &mut vec![0; length as usize]);
            }
        }
    }

    fn pass_on(&mut self, pipe: Pipe, buffer: &mut [u8]) {
        let reader = &mut self.pipes[pipe as usize];
        match reader.as_mut().map(|reader| reader.read(buffer)) {
            Some(Ok(0)) => *reader = None,
            Some(Ok(length)) => self.output.push(pipe, &buffer[..length]),
            Some(Err(_)) | None => {}
        }
        if self.output.is_refused(pipe) {
            *reader = None;
        }
    }
}
