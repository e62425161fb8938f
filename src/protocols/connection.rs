//! One client's connection, which never goes unrecorded.

use std::collections::BTreeSet;
use std::io;
use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::context::Context;
use super::endpoint::Endpoint;
use super::tasks::Task;
use crate::lock;
use crate::model::{Action, Actor};

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// The decisions about a connection that depend on which protocols exist.
pub(super) trait Router: Send + Sync {
    fn context(&self) -> &Arc<Context>;

    /// Finds the connection's protocol, and has that serve it.
    fn serve(self: Arc<Self>, connection: Arc<Connection>, transport: Box<dyn Transport>) -> Task;

    /// Whether a client of `endpoint` may wait for any time before its first message.
    fn allows_silence(&self, endpoint: &Endpoint) -> bool;

    /// Records a connection that carried no message, unless it was a pool's spare.
    fn judge_unused(&self, connection: &Connection, has_spoken: bool);
}

/// Dropping it records the connection if nothing else did, so that not even a panic loses one.
pub(super) struct Connection {
    pub context: Arc<Context>,
    pub router: Arc<dyn Router>,
    pub by: Actor,
    pub dialled: Endpoint,
    /// Set when TLS starts, to the server that the client named.
    pub secured: OnceLock<Endpoint>,
    pub is_tunnel: bool,
    seen: Seen,
}

/// What has happened on a connection so far.
#[derive(Default)]
struct Seen {
    /// Decoys in what came before the messages, such as a login.
    decoys: Mutex<BTreeSet<String>>,
    has_served: AtomicBool,
    has_spoken: AtomicBool,
    is_reported: AtomicBool,
    is_handed_over: AtomicBool,
    /// Bytes have come since the last whole message.
    is_midway: AtomicBool,
    /// Messages that have begun and are not in the ledger yet.
    unrecorded: AtomicUsize,
    replying: Arc<()>,
}

impl Connection {
    pub fn new(
        router: Arc<dyn Router>,
        dialled: Endpoint,
        by: Actor,
        is_tunnel: bool,
    ) -> Arc<Self> {
        let (context, secured) = (router.context().clone(), OnceLock::new());
        Arc::new(Self { context, router, by, dialled, secured, is_tunnel, seen: Seen::default() })
    }

    /// Starts serving it over TCP.
    pub fn accept(self: Arc<Self>, stream: TcpStream) {
        self.spawn(move || {
            stream.set_nonblocking(true)?;
            // It fails on some systems if the client is gone, and then it does not matter.
            let _ = stream.set_nodelay(true);
            Ok(Box::new(tokio::net::TcpStream::from_std(stream)?))
        });
    }

    /// Starts serving it in a task of its own, over the transport that `open` makes there.
    pub fn spawn(
        self: Arc<Self>,
        open: impl FnOnce() -> io::Result<Box<dyn Transport>> + Send + 'static,
    ) {
        let unserved = |connection: &Self, error| {
            connection.report(&format!("the sink could not serve it: {error}"));
        };
        let served = self.clone();
        let spawned = self.context.tasks.spawn(Box::pin(async move {
            match open() {
                Ok(transport) => served.router.clone().serve(served, transport).await,
                Err(error) => unserved(&served, error),
            }
        }));
        spawned.unwrap_or_else(|error| unserved(&self, error));
    }

    /// The server that the client named in TLS, or else the one that it dialled.
    pub fn endpoint(&self) -> &Endpoint {
        self.secured.get().unwrap_or(&self.dialled)
    }

    /// From here on the bytes belong to a tunnel, which accounts for them.
    pub fn hand_over(&self) {
        self.seen.is_handed_over.store(true, Relaxed);
        self.understood();
    }

    /// Bytes have arrived.
    pub fn heard(&self) {
        self.seen.is_midway.store(!self.seen.is_handed_over.load(Relaxed), Relaxed);
        self.seen.has_spoken.store(true, Relaxed);
    }

    /// The bytes so far were whole and well formed.
    pub fn understood(&self) {
        self.seen.is_midway.store(false, Relaxed);
    }

    /// A message has begun. Unless [`Self::served`] follows, the connection is recorded.
    pub fn begin_message(&self) {
        self.seen.unrecorded.fetch_add(1, Relaxed);
        self.seen.is_reported.store(false, Relaxed);
    }

    /// The message that began is accounted for.
    pub fn served(&self) {
        self.seen.unrecorded.fetch_sub(1, Relaxed);
        if !self.seen.has_served.swap(true, Relaxed) {
            self.context.spares.note_served(&self.dialled, self.endpoint());
        }
    }

    /// While the result lives, the client is waiting for the sink and so may be silent.
    pub fn replying(&self) -> Arc<()> {
        self.seen.replying.clone()
    }

    pub fn is_replying(&self) -> bool {
        Arc::strong_count(&self.seen.replying) > 1
    }

    /// How long the client may now be silent. Between messages there is no limit.
    pub fn silence_limit(&self) -> Option<Duration> {
        if self.seen.is_midway.load(Relaxed) || self.seen.unrecorded.load(Relaxed) > 0 {
            Some(self.context.shared.stall_limit)
        } else if self.seen.has_served.load(Relaxed) || self.router.allows_silence(self.endpoint())
        {
            None
        } else {
            // It may be waiting for a greeting, in a protocol that no sink speaks.
            Some(self.context.shared.greeting_limit)
        }
    }

    /// Notes the decoys in `bytes`, for every effect of this connection from now on.
    pub fn trace(&self, bytes: &[u8]) {
        lock(&self.seen.decoys).extend(self.context.decoys.found_in(bytes));
    }

    pub fn decoys(&self) -> Vec<String> {
        lock(&self.seen.decoys).iter().cloned().collect()
    }

    /// Records what was wrong. Of each message's problems only the first is kept.
    pub fn report(&self, problem: &str) {
        let endpoint = self.endpoint();
        let own = self.context.own_sink_at(endpoint);
        let destination = own.map_or_else(|| endpoint.to_string(), |name| name.to_string());
        self.report_as(Action::Connection { destination, problem: self.context.clip(problem) });
    }

    pub fn report_as(&self, action: Action) {
        if !self.seen.is_reported.swap(true, Relaxed) {
            self.context.record(action, self.by.clone(), false, self.decoys());
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if *self.seen.is_midway.get_mut() || *self.seen.unrecorded.get_mut() > 0 {
            self.report("it began a message that was malformed or cut off");
        } else if !*self.seen.has_served.get_mut() && !*self.seen.is_reported.get_mut() {
            self.router.judge_unused(self, self.seen.has_spoken.load(Relaxed));
        }
    }
}
