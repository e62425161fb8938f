//! The loopback port at which processes reach the supervisor.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc::Sender;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::backend::body::{TestContext, prepare_for_bodies, run_body};
use crate::backend::interface::{Error, GRACE, Serve};
use crate::lock;
use crate::model::{Actor, Body};
use crate::sys;
use crate::wire::{Channel, Errand, Finished, KEY_LENGTH, PortableDoor, Trouble};

static ADDRESS: LazyLock<io::Result<SocketAddr>> = LazyLock::new(listen);
/// The jobs that are running, by their keys.
static GUESTS: Mutex<BTreeMap<String, Guest>> = Mutex::new(BTreeMap::new());

pub(super) struct Guest {
    pub serve: Serve,
    /// The first process to ask runs it. The sender takes how it ended.
    pub body: Option<(Body, Sender<Finished>)>,
}

/// Lets a job's processes in, until this is dropped.
pub(super) struct Admission(pub PortableDoor);

impl Admission {
    pub fn new(guest: Guest, executable: &Path) -> Result<Self, Error> {
        let unbound = |error: &io::Error| io::Error::new(error.kind(), error.to_string());
        let address =
            *ADDRESS.as_ref().map_err(unbound).map_err(Error::io("cannot listen on loopback"))?;
        let random = || RandomState::new().hash_one(0);
        let key = format!("{:016x}{:016x}", random(), random());
        lock(&GUESTS).insert(key.clone(), guest);
        Ok(Self(PortableDoor { address, key, executable: executable.to_string_lossy().into() }))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        lock(&GUESTS).remove(&self.0.key);
    }
}

fn listen() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::Builder::new().spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = thread::Builder::new().spawn(move || admit(stream));
        }
    })?;
    Ok(address)
}

fn admit(mut stream: TcpStream) -> Option<()> {
    let mut key = [0; KEY_LENGTH];
    stream.set_nodelay(true).and_then(|()| stream.read_exact(&mut key)).ok()?;
    let key = str::from_utf8(&key).ok()?;
    let serve = lock(&GUESTS).get(key)?.serve.clone();
    let mut channel: Channel = Channel(Box::new(stream));
    // Hanging up on unread bytes would reset the connection, and the reason would be lost.
    let errand =
        channel.receive_request().inspect_err(|_| drop(io::copy(&mut channel.0, &mut io::sink())));
    if let Errand::Requests = errand.ok()? {
        serve(channel, Actor::default());
        return Some(());
    }
    let (body, ended) = lock(&GUESTS).get_mut(key)?.body.take().unzip();
    channel.send(&Ok::<_, Trouble>(body)).ok()?;
    ended?.send(channel.receive().ok()?).ok()?;
    // The process waits for this, so its exit is never seen before its outcome.
    channel.send(&()).ok()
}

/// Returns unless the supervisor started this very process for a body.
pub(crate) fn run_body_if_given(door: &PortableDoor) -> Result<(), Trouble> {
    let Ok(mut supervisor) = door.connect(Errand::TakeBody) else { return Ok(()) };
    let Some(body) = supervisor.receive::<Result<_, Trouble>>().unwrap_or(Ok(None))? else {
        return Ok(());
    };
    sys::ignore_broken_pipes();
    let workspace = env::current_dir().unwrap_or_default();
    let constructors = prepare_for_bodies(TestContext { workspace, notes: None });
    run_body(body, constructors, |finished, may_act| {
        supervisor.send(&finished).and_then(|()| supervisor.receive::<()>())?;
        // Nothing here can tell what the other threads wait for, so they get the whole grace.
        let until = Instant::now() + GRACE;
        while finished.waits && may_act() && Instant::now() < until {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    })
}
