//! What every protocol has to work with.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::closures::Closures;
use super::endpoint::Endpoint;
use super::spare::Spares;
use super::tasks::Tasks;
use super::threads::IdleThreads;
use crate::lock;
use crate::model::{Action, Actor, Content, Effect, Ledger};
use crate::secret::{Decoys, Redactor};

/// What the sinks of all tests share.
pub(crate) struct Shared {
    /// How long a client may be silent before its first byte, at a port where none is expected.
    pub(super) greeting_limit: Duration,
    /// How long a client may be silent in the middle of a message.
    pub(super) stall_limit: Duration,
    pub(super) idle_threads: Arc<IdleThreads>,
    #[cfg(feature = "tls")]
    pub(super) authority: super::authority::LazyAuthority,
}

impl Shared {
    pub fn new() -> Self {
        Self {
            greeting_limit: Duration::from_secs(3),
            stall_limit: Duration::from_secs(15),
            idle_threads: Arc::default(),
            #[cfg(feature = "tls")]
            authority: Default::default(),
        }
    }

    /// The certificate that clients must trust. Its key stays in memory.
    #[cfg(feature = "tls")]
    pub fn authority_pem(&self) -> std::io::Result<String> {
        Ok(self.authority.get()?.pem())
    }
}

/// What the protocols of one test share.
pub(super) struct Context {
    pub shared: Arc<Shared>,
    pub ledger: Arc<Ledger>,
    pub redactor: Arc<Redactor>,
    pub decoys: Arc<Decoys>,
    pub tasks: Arc<Tasks>,
    pub closures: Closures,
    pub spares: Spares,
    /// Whether some client's built-in root has been replaced.
    #[cfg(feature = "tls")]
    pub offers_stand_in_root: std::sync::atomic::AtomicBool,
    /// The sinks that listen on an address of their own, each by its name in reports.
    pub listening: Mutex<Vec<(Arc<str>, SocketAddr)>>,
    /// Applies the changes to the rules that the test has sent without waiting for a reply.
    pub apply_notes: Mutex<Option<Box<dyn Fn() + Send>>>,
}

impl Context {
    /// Brings every protocol's rules up to date.
    pub fn catch_up(&self) {
        // The lock is held throughout, since another thread may need a change that this one read.
        if let Some(apply_notes) = &*lock(&self.apply_notes) {
            apply_notes();
        }
    }

    /// The name of the sink whose own address has this port.
    pub fn sink_on_port(&self, port: u16) -> Option<Arc<str>> {
        lock(&self.listening)
            .iter()
            .find(|(_, own)| own.port() == port)
            .map(|(name, _)| name.clone())
    }

    /// The name of the sink whose own address this is. Reports use it, since the port varies.
    pub fn own_sink_at(&self, endpoint: &Endpoint) -> Option<Arc<str>> {
        self.sink_on_port(endpoint.port).filter(|_| endpoint.is_local())
    }

    /// Records a failure of the sinks themselves, so that the test cannot pass in spite of it.
    pub fn record_fault(&self, destination: String, problem: String) {
        self.record(Action::Connection { destination, problem }, Actor::default(), false, vec![]);
    }

    pub fn record(&self, action: Action, by: Actor, permitted: bool, decoys: Vec<String>) {
        self.record_with(action, by, permitted, decoys, &[]);
    }

    /// `sent` is what the report shows below the effect, such as a request's body.
    pub fn record_with(
        &self,
        action: Action,
        by: Actor,
        permitted: bool,
        mut decoys: Vec<String>,
        sent: &[u8],
    ) {
        decoys.sort();
        decoys.dedup();
        let effect = Effect { permitted, decoys, ..Effect::new(action, by) };
        self.ledger.record_with(Ledger::now(), effect, |room| Content::sent(sent, room));
    }

    /// Shortens a long text. It is redacted first, since half a secret would not be recognised.
    pub fn clip(&self, text: &str) -> String {
        const LONGEST: usize = 2_000;
        if text.len() <= LONGEST {
            return text.into();
        }
        let start = self.redactor.text(&text[..text.floor_char_boundary(8 * LONGEST)]);
        format!("{}... ({} bytes)", &start[..start.floor_char_boundary(LONGEST)], text.len())
    }
}
