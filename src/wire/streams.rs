//! This process's own standard output and error, written so that nothing is lost in silence.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

/// The error that ended each stream. Nothing is written after it, so the output has no holes.
static FAILURES: [OnceLock<io::Error>; 2] = [const { OnceLock::new() }; 2];
static IS_IMPATIENT: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Pipe {
    Stdout,
    Stderr,
}

/// Takes a job's output. It may block for as long as its reader stalls, so it is called on a thread
/// that has no other job.
pub(crate) type Printer = Box<dyn Fn(Pipe, Vec<u8>) + Send + Sync>;

impl Pipe {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    /// Leads to this process's own streams.
    pub fn printer() -> Printer {
        Box::new(|pipe, bytes| pipe.write(&bytes))
    }

    /// Waits for a slow reader and never panics. A failure is kept for [`Self::failure`],
    /// since it is no reason to stop guarding.
    pub fn write(self, bytes: &[u8]) {
        if self.failure().is_some() {
            return;
        }
        let written = match self {
            Self::Stdout => write_all(io::stdout().lock(), bytes),
            Self::Stderr => write_all(io::stderr().lock(), bytes),
        };
        if let Err(error) = written {
            let _ = FAILURES[self as usize].set(error);
        }
    }

    /// Stands in for `println!` and `eprintln!`.
    pub fn write_line(self, line: &str) {
        self.write(format!("{line}\n").as_bytes());
    }

    pub fn failure(self) -> Option<&'static io::Error> {
        FAILURES[self as usize].get()
    }
}

/// From now on, a reader that takes nothing for a second loses the rest. It is for a program that
/// has timed out, since its caller may be waiting for this process to end before it reads.
pub(crate) fn stop_waiting_for_stalled_readers() {
    IS_IMPATIENT.store(true, Ordering::Relaxed);
}

/// Whether both streams lead to one file, as after `2>&1` or on a terminal.
pub(crate) fn streams_are_joined() -> bool {
    #[cfg(unix)]
    return match [rustix::stdio::stdout(), rustix::stdio::stderr()].map(rustix::fs::fstat) {
        [Ok(one), Ok(other)] => (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino),
        _ => false,
    };
    #[cfg(not(unix))]
    false
}

#[cfg(unix)]
fn write_all(mut stream: impl Write + std::os::fd::AsFd, mut bytes: &[u8]) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::OFlags;
    use rustix::io::Errno;

    const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
    /// A pipe that polls as writable takes this much without blocking.
    const PIECE: usize = 4096;

    // What `print!` has buffered comes first. If it cannot, the writes below find out why.
    let _ = stream.flush();
    // A descriptor that is not open for writing never polls as writable.
    let mode = rustix::fs::fcntl_getfl(&stream)?;
    if !bytes.is_empty() && !mode.intersects(OFlags::WRONLY | OFlags::RDWR) {
        return Err(Errno::BADF.into());
    }
    while !bytes.is_empty() {
        let is_impatient = IS_IMPATIENT.load(Ordering::Relaxed);
        match poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&PATIENCE)) {
            Ok(0) if is_impatient => {
                let cause = "its reader had stalled when the time was up";
                return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
            }
            Ok(0) | Err(Errno::INTR) => continue,
            _ => {}
        }
        match rustix::io::write(&stream, &bytes[..bytes.len().min(PIECE)]) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

#[cfg(not(unix))]
fn write_all(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).and_then(|()| stream.flush())
}
