//! Where a test finds a database, and what every engine's relay has to work with.

// Each engine uses its own part of what is shared here.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::connection::{Connection, Transport};
use super::endpoint::Endpoint;
use crate::config::paths::real;
use crate::config::ports::engine_of_socket;
use crate::config::{self, Engine, ServerUrl};
use crate::model::{Action, DatabaseChange, DatabaseEffect, Journal, Read, Statement};

/// How long a server may take over what a client has sent, once the test has ended.
pub(super) const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(5);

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

type Listen = Arc<dyn Fn(&str) + Send + Sync>;

/// One test's copy on a server.
#[derive(Clone)]
pub(crate) struct ServerCopy {
    /// It names the copy, and a login that reaches no other.
    pub login: ServerUrl,
    pub journal: Arc<Journal>,
    /// Has the engine watch this channel or new table from now on, if it must be told. It blocks.
    pub listen: Option<Listen>,
    /// A `setup_command` may also make the roles that its database needs.
    pub is_being_set_up: bool,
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
            is_mysql: self.engine == Engine::Mysql,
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

    pub(super) fn is_at(&self, dialled: &Endpoint) -> bool {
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
    pub(super) fn may_be_at(&self, dialled: &Endpoint) -> bool {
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
