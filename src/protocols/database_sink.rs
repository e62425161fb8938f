//! Leads a connection to the database that stands in for the one it dialled, through that engine's
//! relay.

use std::sync::{Arc, OnceLock};

use super::connection::Connection;
use super::context::Context;
use super::database::{Route, sink_name};
use super::endpoint::Endpoint;
use super::protocol::Protocol;
use super::socket::Socket;
use super::tasks::Task;
use crate::config::Engine;

/// The databases of one test.
pub(super) struct DatabaseSink {
    context: Arc<Context>,
    /// Where two are at one address, the first is meant.
    routes: OnceLock<Vec<Arc<Route>>>,
}

impl DatabaseSink {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), routes: OnceLock::new() })
    }

    pub fn open(&self, routes: Vec<Route>) {
        self.routes.get_or_init(|| routes.into_iter().map(Arc::new).collect());
    }

    pub fn routes(&self) -> &[Arc<Route>] {
        self.routes.get().map_or(&[], Vec::as_slice)
    }

    pub fn route_to(&self, dialled: &Endpoint) -> Option<&Arc<Route>> {
        let find = |fits: &dyn Fn(&Route) -> bool| self.routes().iter().find(|it| fits(it));
        match self.context.own_sink_at(dialled) {
            Some(name) => find(&|route| sink_name(&route.name) == *name),
            None => find(&|it| it.is_at(dialled)).or_else(|| find(&|it| it.may_be_at(dialled))),
        }
    }
}

impl Protocol for DatabaseSink {
    fn takes(&self, dialled: &Endpoint) -> bool {
        !self.routes().is_empty() && self.route_to(dialled).is_some()
    }

    fn has_implicit_tls(&self, dialled: &Endpoint) -> bool {
        // MySQL's server speaks first.
        self.route_to(dialled).is_some_and(|route| route.engine != Engine::Mysql)
    }

    fn alpn(&self) -> &[&'static str] {
        if self.routes().is_empty() { &[] } else { &["postgresql"] }
    }

    /// A pool may connect in advance, and a script may only look whether the port is open.
    fn expects(&self, endpoint: &Endpoint) -> bool {
        self.takes(endpoint)
    }

    /// A relay calls `connection.understood()` whenever all that it has read is whole messages, and
    /// holds `tasks.awaiting()` while the client waits for the server. When the client has gone, it
    /// still passes on what that had sent.
    #[cfg_attr(not(feature = "__servers"), allow(unused_variables))]
    fn serve(self: Arc<Self>, socket: Socket, connection: Arc<Connection>) -> Task {
        let Some(route) = self.route_to(&connection.dialled).cloned() else {
            return Box::pin(async {});
        };
        connection.begin_message();
        connection.served();
        match route.engine {
            #[cfg(feature = "mysql")]
            Engine::Mysql => Box::pin(super::mysql::serve(route, socket, connection)),
            #[cfg(feature = "postgres")]
            Engine::Postgres => Box::pin(super::postgres::serve(route, socket, connection)),
            #[cfg(feature = "redis")]
            Engine::Redis => Box::pin(super::redis::serve(route, socket, connection)),
            #[allow(unreachable_patterns)]
            engine => Box::pin(async move {
                route.lost(&connection, format!("the cargo feature `{}` is off", engine.key()));
            }),
        }
    }
}
