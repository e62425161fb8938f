//! One client's connection: which protocol it gets, and that it never goes unrecorded.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::socket::{Socket, Transport};
use super::{Sinks, dns, http, lock, smtp};
use crate::config::DNS_PORT;
use crate::config::ports::is_localhost;
use crate::model::{Action, Actor};

const IMPLICIT_TLS_MAIL_PORT: u16 = 465;
const TLS_HANDSHAKE: u8 = 0x16;

/// Where a client believes that it is connected.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Endpoint {
    /// As a URL has it: in lower case, and an IPv6 address in brackets.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn named(host: &str, port: u16) -> Self {
        Self { host: host.trim_end_matches('.').to_ascii_lowercase(), port }
    }

    pub fn numeric(address: IpAddr, port: u16) -> Self {
        let host = if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
        Self { host, port }
    }

    pub fn is_local(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        is_localhost(&self.host) || address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Dropping it records the connection if nothing else did, so that not even a panic loses one.
pub(super) struct Connection {
    pub sinks: Sinks,
    pub by: Actor,
    dialled: Endpoint,
    /// Set when TLS starts, to the server that the client named.
    pub secured: OnceLock<Endpoint>,
    pub is_tunnel: bool,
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
    /// Messages whose client is waiting for the sink, and so may be silent.
    replying: AtomicUsize,
}

/// Keeps a count raised while it lives.
pub(super) struct Replying<'a>(&'a AtomicUsize);

impl Drop for Replying<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Connection {
    pub fn new(sinks: &Sinks, dialled: Endpoint, by: Actor, is_tunnel: bool) -> Arc<Self> {
        Arc::new(Self {
            sinks: sinks.clone(),
            by,
            dialled,
            secured: OnceLock::new(),
            is_tunnel,
            decoys: Mutex::default(),
            has_served: AtomicBool::new(false),
            has_spoken: AtomicBool::new(false),
            is_reported: AtomicBool::new(false),
            is_handed_over: AtomicBool::new(false),
            is_midway: AtomicBool::new(false),
            unrecorded: AtomicUsize::new(0),
            replying: AtomicUsize::new(0),
        })
    }

    pub fn dialled(&self) -> &Endpoint {
        &self.dialled
    }

    pub fn endpoint(&self) -> &Endpoint {
        self.secured.get().unwrap_or(&self.dialled)
    }

    /// From here on the bytes belong to a tunnel, which accounts for them.
    pub fn hand_over(&self) {
        self.is_handed_over.store(true, Relaxed);
        self.understood();
    }

    pub fn heard(&self) {
        self.is_midway.store(!self.is_handed_over.load(Relaxed), Relaxed);
        self.has_spoken.store(true, Relaxed);
    }

    /// All that was heard so far made sense.
    pub fn understood(&self) {
        self.is_midway.store(false, Relaxed);
    }

    /// A message has begun. Unless [`Self::served`] follows, the connection is recorded.
    pub fn begin_message(&self) {
        self.unrecorded.fetch_add(1, Relaxed);
        self.is_reported.store(false, Relaxed);
    }

    /// The message that began is accounted for.
    pub fn served(&self) {
        self.unrecorded.fetch_sub(1, Relaxed);
        if !self.has_served.swap(true, Relaxed) {
            self.sinks.spares.note_served(&self.dialled, self.endpoint());
        }
    }

    pub fn replying(&self) -> Replying<'_> {
        self.replying.fetch_add(1, Relaxed);
        Replying(&self.replying)
    }

    pub fn is_replying(&self) -> bool {
        self.replying.load(Relaxed) > 0
    }

    /// How long the client may now be silent. Between messages there is no limit.
    pub fn patience(&self) -> Option<Duration> {
        let (sinks, endpoint) = (&self.sinks, self.endpoint());
        if self.is_midway.load(Relaxed) || self.unrecorded.load(Relaxed) > 0 {
            Some(sinks.shared.stall_limit)
        } else if self.has_served.load(Relaxed)
            || matches!(endpoint.port, 80 | 443)
            || sinks.is_mail_port(endpoint.port)
            || sinks.expects_connection(endpoint)
        {
            None
        } else {
            // It may be waiting for a greeting, in a protocol that no sink speaks.
            Some(sinks.shared.greeting_limit)
        }
    }

    /// Notes the decoys in `bytes`, for every effect of this connection from now on.
    pub fn trace(&self, bytes: &[u8]) {
        lock(&self.decoys).extend(self.sinks.decoys.found_in(bytes));
    }

    pub fn decoys(&self) -> Vec<String> {
        lock(&self.decoys).iter().cloned().collect()
    }

    /// Records what was wrong. Only a message's first problem is, since the rest follow from it.
    pub fn report(&self, problem: &str) {
        let endpoint = self.endpoint();
        let own = self.sinks.own_sink_at(endpoint);
        let destination = own.map_or_else(|| endpoint.to_string(), str::to_owned);
        self.report_as(Action::Connection { destination, problem: self.sinks.clip(problem) });
    }

    pub fn report_as(&self, action: Action) {
        if !self.is_reported.swap(true, Relaxed) {
            self.sinks.record(action, self.by.clone(), false, self.decoys());
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if *self.is_midway.get_mut() || *self.unrecorded.get_mut() > 0 {
            self.report("it began a message that was malformed or cut off");
        } else if !*self.has_served.get_mut() && !*self.is_reported.get_mut() {
            self.sinks.judge_unused(self, self.has_spoken.load(Relaxed));
        }
    }
}

/// Starts serving a TCP connection.
pub(super) fn accept(sinks: &Sinks, stream: TcpStream, dialled: Endpoint, by: Actor) {
    let connection = Connection::new(sinks, dialled, by, false);
    spawn(connection, move || {
        stream.set_nonblocking(true)?;
        // It fails on some systems if the client is gone, and then it does not matter.
        let _ = stream.set_nodelay(true);
        Ok(Box::new(tokio::net::TcpStream::from_std(stream)?))
    });
}

/// Serves `connection` in a task of its own, over the transport that `open` makes there.
pub(super) fn spawn(
    connection: Arc<Connection>,
    open: impl FnOnce() -> std::io::Result<Box<dyn Transport>> + Send + 'static,
) {
    let unserved = |connection: &Connection, error| {
        connection.report(&format!("the sink could not serve it: {error}"));
    };
    let served = connection.clone();
    let spawned = connection.sinks.tasks.spawn(Box::pin(async move {
        match open() {
            Ok(transport) => serve(Socket::new(transport, served.clone()), &served).await,
            Err(error) => unserved(&served, error),
        }
    }));
    if let Err(error) = spawned {
        unserved(&connection, error);
    }
}

async fn serve(mut socket: Socket, connection: &Arc<Connection>) {
    let port = connection.dialled.port;
    if port == DNS_PORT {
        return dns::serve(socket, connection).await;
    }
    let is_mail = connection.sinks.is_mail_port(port);
    if (!is_mail || port == IMPLICIT_TLS_MAIL_PORT) && !socket.fill().await {
        return;
    }
    if socket.ahead().first() == Some(&TLS_HANDSHAKE) {
        let Some(secured) = secure(socket, connection, !is_mail).await else { return };
        socket = secured;
        if !is_mail && !socket.fill().await {
            return;
        }
    }
    if is_mail {
        Box::pin(smtp::serve(socket, connection)).await;
    } else {
        Box::pin(http::serve(socket, connection)).await;
    }
}

/// Takes the server's side of a TLS handshake. A failure is recorded.
#[cfg(feature = "tls")]
pub(super) async fn secure(
    socket: Socket,
    connection: &Arc<Connection>,
    is_http: bool,
) -> Option<Socket> {
    Box::pin(super::tls::accept(socket, connection, is_http)).await
}

#[cfg(not(feature = "tls"))]
pub(super) async fn secure(_: Socket, connection: &Arc<Connection>, _: bool) -> Option<Socket> {
    connection.report("it began TLS, which needs the `tls` feature of dry-test");
    None
}
