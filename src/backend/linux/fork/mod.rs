//! The processes that stand between the supervisor and the tests.
//!
//! ```text
//! supervisor ── keeper ─┬─ sealed process (libtest, or a command)
//!                       └─ worker ── one test after another
//! ```
//!
//! The keeper stays single-threaded and unfiltered, so it can always fork, and can end everything
//! when the supervisor dies. A worker confines itself once, and its forks inherit that.

mod descriptors;
mod ending;
mod keeper;
mod work;
mod worker;

use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut, PipeReader};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

pub(crate) use descriptors::{is_pipe, named_descriptors};
pub(crate) use ending::{AfterBody, Wakers};
#[cfg(feature = "__servers")]
pub(super) use keeper::WARDEN_NAME;
pub(crate) use keeper::{
    KEEPER, Keeper, SealedProcess, Side, end_children_but_wardens, keeper, keeper_is_lost,
};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
pub(crate) use work::{Setup, Start, WorkerEvent};
pub(crate) use worker::{Worker, worker_is_lost};

use super::guard::{ConfineError, HANDOVER_FLAGS};
use crate::backend::interface::Error;
use crate::config::Variables;
use crate::model::Relay;
use crate::sys::{Listener, SingleThreaded};
use crate::wire::Channel;

/// A job's output and, unless that takes both, its error output. Neither blocks.
pub(crate) type Pipes = [Option<PipeReader>; 2];

/// With the ends that become the job's standard output and error.
fn output_pipes(relay: Relay) -> io::Result<(Pipes, [OwnedFd; 2])> {
    let open = || -> io::Result<(_, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        Ok((Some(reader), writer.into()))
    };
    let (stdout, their_stdout) = open()?;
    let (stderr, their_stderr) =
        if relay.is_joined() { (None, their_stdout.try_clone()?) } else { open()? };
    Ok(([stdout, stderr], [their_stdout, their_stderr]))
}

/// Variables on their way to a fork. serde would take an `OsString` byte by byte.
#[derive(Serialize, Deserialize)]
struct Packed(Vec<[ByteBuf; 2]>);

impl Packed {
    fn of(variables: &Variables) -> Self {
        let bytes = |text: &OsStr| ByteBuf::from(text.as_bytes());
        Self(variables.iter().map(|(name, value)| [bytes(name), bytes(value)]).collect())
    }

    fn set(&self, alone: &SingleThreaded) {
        for [name, value] in &self.0 {
            alone.set_variable(OsStr::from_bytes(name), Some(OsStr::from_bytes(value)));
        }
    }
}

const MOST_DESCRIPTORS: usize = 5;
const SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS));

/// Sends one byte that says how many descriptors come with it.
fn send_descriptors(socket: &UnixStream, descriptors: &[BorrowedFd], flags: u32) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    let count = [descriptors.len() as u8];
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(
            socket,
            &[IoSlice::new(&count)],
            &mut control,
            SendFlags::from_bits_retain(flags),
        )
    })?;
    Ok(())
}

fn receive_descriptors(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let (mut space, mut count) = ([MaybeUninit::uninit(); SPACE], [0]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let receive = || {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut count)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    };
    if rustix::io::retry_on_intr(receive)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let descriptors = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    if descriptors.len() == usize::from(count[0]) {
        Ok(descriptors)
    } else {
        Err(rustix::io::Errno::MFILE.into())
    }
}

/// Confines this process, and gives the supervisor its id and the listener. If that cannot be done,
/// it sends the reason and fails.
fn hand_over(
    supervisor: &mut Channel<UnixStream>,
    confine: impl FnOnce() -> Result<OwnedFd, ConfineError>,
) -> io::Result<()> {
    supervisor.send(&std::process::id().cast_signed())?;
    let confined = confine();
    let listener = confined.as_ref().ok().map(AsFd::as_fd);
    send_descriptors(&supervisor.0, listener.as_slice(), HANDOVER_FLAGS)?;
    let Err(reason) = confined else { return Ok(()) };
    supervisor.send(&reason.to_string())?;
    Err(io::ErrorKind::Unsupported.into())
}

/// The other end of [`hand_over`]. `lost` words a broken connection.
fn take_over(
    fork: &UnixStream,
    lost: impl Fn(io::Error) -> Error,
) -> Result<(Listener, i32), Error> {
    let pid = Channel(fork).receive().map_err(&lost)?;
    match receive_descriptors(fork).map_err(&lost)?.pop() {
        Some(listener) => Ok((Listener::new(listener), pid)),
        None => Err(Channel(fork).receive().map_or_else(lost, Error::Unavailable)),
    }
}
