//! Leads a connection to the database that stands in for the one it dialled, through that engine's
//! relay.

// Each engine uses its own part of what is shared here.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_variables))]

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use super::connection::{Connection, Transport};
use super::context::Context;
use super::endpoint::Endpoint;
use super::protocol::Protocol;
use super::socket::Socket;
use super::tasks::Task;
use crate::config::paths::real;
use crate::config::ports::engine_of_socket;
use crate::config::{self, Engine, ServerUrl};
use crate::model::{Action, DatabaseChange, DatabaseEffect, Journal, Read, Statement};

/// One database, and the addresses at which a test finds it.
pub(crate) struct Route {
    pub name: String,
    pub engine: Engine,
    /// If there are none, it is at the engine's usual port and socket, on any host.
    pub at: Vec<config::Endpoint>,
    pub target: Target,
}

pub(crate) enum Target {
    Throwaway(ServerCopy),
    /// A real database under a `query` grant, with the audit's login. It may only be read.
    Source(ServerUrl),
}

/// One test's copy on a server.
#[derive(Clone)]
pub(crate) struct ServerCopy {
    /// It names the copy, and a login that reaches no other.
    pub login: ServerUrl,
    pub journal: Arc<Journal>,
    /// Has the engine watch this channel or new table from now on, if it must be told. It blocks.
    pub listen: Option<Arc<dyn Fn(&str) + Send + Sync>>,
}

impl Route {
    pub(super) fn url(&self) -> &ServerUrl {
        match &self.target {
            Target::Throwaway(copy) => &copy.login,
            Target::Source(url) => url,
        }
    }

    /// Connects to its server, without TLS or a login so far.
    pub(super) async fn dial(&self) -> io::Result<Box<dyn Transport>> {
        let connect = async {
            Ok::<Box<dyn Transport>, io::Error>(match self.url().endpoint() {
                config::Endpoint::Tcp { host, port } => {
                    let stream = tokio::net::TcpStream::connect((host, port)).await?;
                    stream.set_nodelay(true)?;
                    Box::new(stream)
                }
                #[cfg(unix)]
                config::Endpoint::Unix(path) => {
                    Box::new(tokio::net::UnixStream::connect(path).await?)
                }
                #[cfg(not(unix))]
                config::Endpoint::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
            })
        };
        tokio::time::timeout(self.url().connect_timeout, connect).await?
    }

    /// Records a statement that was not carried out.
    pub(super) fn stopped(&self, connection: &Connection, statement: &str, reason: &str) {
        let (context, by) = (&connection.context, connection.by.clone());
        let effect = DatabaseEffect {
            database: self.name.clone(),
            change: DatabaseChange::Stopped { reason: context.clip(reason) },
            statements: vec![Statement { text: context.clip(statement.trim()), by: by.clone() }],
        };
        let decoys = context.decoys.found_in(statement.as_bytes());
        context.record(Action::Database(Box::new(effect)), by, false, decoys);
    }

    /// Counts a statement that a real database has answered.
    pub(super) fn let_through(&self, connection: &Connection) {
        connection.context.ledger.note_read(Read::Query(self.name.clone()));
    }

    /// Records that its server has failed the connection, so that the test cannot pass.
    pub(super) fn lost(&self, connection: &Connection, cause: impl std::fmt::Display) {
        let problem = connection.context.clip(&format!("its server failed: {cause}"));
        connection.report_as(Action::Connection { destination: sink_name(&self.name), problem });
    }

    fn is_at(&self, dialled: &Endpoint) -> bool {
        self.at.iter().any(|place| match place {
            config::Endpoint::Tcp { host, port } => {
                let named = Endpoint::named(host, *port);
                let is_address = dialled.host.trim_matches(['[', ']']) == host;
                *port == dialled.port
                    && (named == *dialled || is_address || (named.is_local() && dialled.is_local()))
            }
            config::Endpoint::Unix(path) => dialled.socket() == Some(&real(path)),
        })
    }

    /// `/etc/hosts` may have given the name an address that the stub resolver never saw.
    fn may_be_at(&self, dialled: &Endpoint) -> bool {
        let is_address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let is_name_with_port = |place: &config::Endpoint| matches!(place, config::Endpoint::Tcp { host, port } if *port == dialled.port && !is_address(host));
        match (&self.target, dialled.socket()) {
            (Target::Source(_), _) => false,
            _ if !self.at.is_empty() => {
                is_address(&dialled.host) && self.at.iter().any(is_name_with_port)
            }
            (_, Some(path)) => engine_of_socket(path) == Some(self.engine),
            (_, None) => dialled.port == self.engine.default_port(),
        }
    }
}

/// How reports name a database where its address would vary.
pub(super) fn sink_name(database: &str) -> String {
    format!("the database {database}")
}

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
    fn serve(self: Arc<Self>, socket: Socket, connection: Arc<Connection>) -> Task {
        let Some(route) = self.route_to(&connection.dialled).cloned() else {
            return Box::pin(async {});
        };
        connection.begin_message();
        connection.served();
        match route.engine {
            #[cfg(feature = "mysql")]
            Engine::Mysql => Box::pin(super::mysql::serve(route, socket, connection)),
            #[cfg(feature = "redis")]
            Engine::Redis => Box::pin(super::redis::serve(route, socket, connection)),
            #[allow(unreachable_patterns)]
            engine => Box::pin(async move {
                route.lost(&connection, format!("the cargo feature `{}` is off", engine.key()));
            }),
        }
    }
}
