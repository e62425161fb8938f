//! What a protocol must say and do to be served.

use std::sync::Arc;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::socket::Socket;
use super::tasks::Task;
use crate::config::stubs::Stubs;
use crate::model::Unmet;

/// One test's stand-in for one kind of server. It owns its state, and records its own effects.
pub(super) trait Protocol: Send + Sync {
    /// Whether every connection to `dialled` is this protocol's. Such a connection is served before
    /// the client has sent anything, so the server may speak first.
    fn takes(&self, _dialled: &Endpoint) -> bool {
        false
    }

    /// Whether clients may start with a TLS handshake at `dialled`, which this protocol takes.
    fn has_implicit_tls(&self, _dialled: &Endpoint) -> bool {
        false
    }

    /// Whether a connection that starts with `bytes` is this protocol's. It is asked only at a port
    /// that no protocol takes, and after any TLS handshake.
    fn takes_opening(&self, _bytes: &[u8]) -> bool {
        false
    }

    /// The names by which a client can ask for this protocol in a TLS handshake.
    fn alpn(&self) -> &[&'static str] {
        &[]
    }

    /// Serves a connection that it takes. One that carried no message records itself when dropped.
    fn serve(self: Arc<Self>, _socket: Socket, _connection: Arc<Connection>) -> Task {
        Box::pin(async {})
    }

    /// Whether the guard should lead this local port here, although nothing listens on it.
    fn claims_local_port(&self, _port: u16) -> bool {
        false
    }

    /// Whether pools may connect to `port` in advance, so that a silent client is not cut off.
    fn is_pooled_at(&self, _port: u16) -> bool {
        false
    }

    /// Whether one of the test's rules explains a connection to `endpoint` that carries no message.
    fn expects(&self, _endpoint: &Endpoint) -> bool {
        false
    }

    /// How the report describes a client that spoke at this protocol's port, but sent no message.
    fn no_message_problem(&self) -> Option<&'static str> {
        None
    }

    /// Declares its rules from a stubs file.
    fn load(&self, _stubs: &Stubs) {}

    /// Gives the expectations that were not met, once every connection has ended.
    fn finish(&self) -> Vec<Unmet> {
        Vec::new()
    }
}
