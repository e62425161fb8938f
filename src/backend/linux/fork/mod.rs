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
mod keeper;
mod redirect;
mod work;
mod worker;

use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

pub(crate) use descriptors::{is_pipe, named_descriptors};
pub(crate) use keeper::{Keeper, SealedProcess, Side, end_children};
pub(crate) use redirect::Redirect;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
pub(crate) use worker::{NewWorker, Setup, Start, Worker, WorkerEvent};

use super::guard::ConfineError;
use crate::config::Variables;
use crate::sys::{Listener, SingleThreaded};
use crate::wire::Channel;

/// How a fork puts itself under the guard.
#[derive(Clone, Copy)]
pub(crate) struct Confinement {
    pub sealed: fn() -> Result<OwnedFd, ConfineError>,
    /// Takes what stays writable.
    pub guarded: fn(&[PathBuf]) -> Result<OwnedFd, ConfineError>,
    /// The `sendmsg` flags that the filter lets through.
    pub handover_flags: u32,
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

/// Gives the supervisor the listener, or the reason why there is none. Says which it was.
fn hand_over(
    supervisor: &mut Channel<UnixStream>,
    confined: Result<OwnedFd, ConfineError>,
    flags: u32,
) -> io::Result<bool> {
    match confined {
        Ok(listener) => send_descriptors(&supervisor.0, &[listener.as_fd()], flags).map(|()| true),
        Err(reason) => send_descriptors(&supervisor.0, &[], flags)
            .and_then(|()| supervisor.send(&reason.to_string()))
            .map(|()| false),
    }
}

/// The inner error says why this machine has no kernel guard.
fn take_over(fork: &mut Channel<UnixStream>) -> io::Result<Result<Listener, String>> {
    match receive_descriptors(&fork.0)?.pop() {
        Some(listener) => Ok(Ok(Listener::new(listener))),
        None => fork.receive().map(Err),
    }
}
