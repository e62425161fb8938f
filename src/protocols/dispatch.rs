//! Gives each connection to its protocol, and judges those that carried no message.

use std::slice;
use std::sync::Arc;

use super::connection::{Connection, Router, Transport};
use super::context::Context;
use super::endpoint::Endpoint;
use super::protocol::Protocol;
use super::socket::Socket;
use super::tasks::Task;
use super::tls;
use crate::model::Action;

const TLS_HANDSHAKE: u8 = 0x16;

pub(super) struct Dispatcher {
    pub context: Arc<Context>,
    /// Where two would take a connection, the first does.
    pub protocols: Vec<Arc<dyn Protocol>>,
}

impl Dispatcher {
    fn owner_of(&self, dialled: &Endpoint) -> Option<&Arc<dyn Protocol>> {
        self.protocols.iter().find(|protocol| protocol.takes(dialled))
    }

    /// The protocols that a connection to `dialled` could turn out to be.
    fn candidates(&self, dialled: &Endpoint) -> slice::Iter<'_, Arc<dyn Protocol>> {
        self.owner_of(dialled).map_or(&self.protocols[..], slice::from_ref).iter()
    }

    fn is_pooled_at(&self, dialled: &Endpoint) -> bool {
        self.candidates(dialled).any(|protocol| protocol.is_pooled_at(dialled.port))
    }

    /// Whether a rule or a sink's own address explains connecting there.
    fn expects(&self, endpoint: &Endpoint) -> bool {
        self.context.own_sink_at(endpoint).is_some()
            || self.candidates(endpoint).any(|protocol| protocol.expects(endpoint))
    }

    async fn dispatch(&self, mut socket: Socket, connection: Arc<Connection>) {
        let dialled = &connection.dialled;
        let owner = self.owner_of(dialled);
        if owner.is_none_or(|owner| owner.has_implicit_tls(dialled)) && !socket.fill().await {
            return;
        }
        if socket.ahead().first() == Some(&TLS_HANDSHAKE) {
            let alpn = self.candidates(dialled).flat_map(|one| one.alpn()).copied().collect();
            let Some(secured) = tls::accept(socket, &connection, alpn).await else { return };
            socket = secured;
            if owner.is_none() && !socket.fill().await {
                return;
            }
        }
        let opening = socket.ahead();
        match owner.or_else(|| self.protocols.iter().find(|one| one.takes_opening(opening))) {
            Some(protocol) => protocol.clone().serve(socket, connection).await,
            None => {
                connection.trace(opening);
                connection.report("it spoke a protocol other than HTTP");
            }
        }
    }
}

impl Router for Dispatcher {
    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn serve(self: Arc<Self>, connection: Arc<Connection>, transport: Box<dyn Transport>) -> Task {
        let socket = Socket::new(transport, connection.clone());
        Box::pin(async move { self.dispatch(socket, connection).await })
    }

    fn allows_silence(&self, endpoint: &Endpoint) -> bool {
        self.is_pooled_at(endpoint) || self.expects(endpoint)
    }

    fn judge_unused(&self, connection: &Connection, has_spoken: bool) {
        let (endpoint, spares) = (connection.endpoint(), &self.context.spares);
        let (owner, is_expected) = (self.owner_of(endpoint), self.expects(endpoint));
        // Some clients check the certificate after the handshake, and leave without a word.
        let may_distrust = connection.secured.get().is_some()
            && owner.is_none()
            && (is_expected || self.is_pooled_at(endpoint));
        if spares.was_served(endpoint)
            || (is_expected && (!may_distrust || spares.defer(endpoint, &connection.by)))
        {
            return;
        }
        if may_distrust {
            connection.report_as(Action::UntrustedCertificate { host: endpoint.host.clone() });
        } else if has_spoken {
            let problem = owner.and_then(|owner| owner.no_message_problem());
            connection.report(problem.unwrap_or("it connected and sent no request"));
        } else {
            connection.report("it connected and sent nothing");
        }
    }
}
