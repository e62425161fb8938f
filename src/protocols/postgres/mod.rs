//! PostgreSQL. Any login is accepted, and the client then gets a session that the supervisor has
//! opened: on the test's own copy, or on a real database that it may only read.

mod login;
mod message;
mod query;
mod throwaway;

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use self::login::{CANCEL_REQUEST, GSS_REQUEST, PROTOCOL_3, Parameters, TLS_REQUEST};
use self::message::{Inbox, Message, malformed, split_text};
use super::connection::Connection;
use super::database::{Route, Target};
use super::socket::Socket;
use super::tls;

/// A client that has said what it wants.
struct Client {
    socket: Socket,
    inbox: Inbox,
    connection: Arc<Connection>,
}

pub(super) async fn serve(route: Arc<Route>, socket: Socket, connection: Arc<Connection>) {
    let client = Client { socket, inbox: Inbox::default(), connection: connection.clone() };
    let (mut client, parameters) = match greet(client, &route).await {
        Ok(Some(greeted)) => greeted,
        Ok(None) => return,
        Err(error) => return connection.report(&error.to_string()),
    };
    let awaiting = connection.context.tasks.awaiting();
    let server = match login::log_in(&route, &parameters).await {
        Ok(server) => server,
        Err(error) => {
            route.lost(&connection, error);
            // The cause may name the audit's login, which is not the client's business.
            let refusal = Message::fatal("the server cannot be reached; see the report");
            return drop(client.socket.write_all(refusal.whole()).await);
        }
    };
    drop(awaiting);
    match &route.target {
        Target::Throwaway(copy) => throwaway::relay(client, server, &route, copy).await,
        Target::Source(_) => query::relay(client, server, &route).await,
    }
}

/// Reads up to the client's start-up message. `None` if it wants no session.
async fn greet(mut client: Client, route: &Route) -> io::Result<Option<(Client, Parameters)>> {
    loop {
        let Some(start) = client.inbox.take_start()? else {
            match client.inbox.fill_from_client(&mut client.socket, &client.connection).await {
                true => continue,
                false => return Ok(None),
            }
        };
        client.connection.understood();
        let (code, rest) = start.split_first_chunk().ok_or_else(malformed)?;
        match u32::from_be_bytes(*code) {
            TLS_REQUEST
                if cfg!(feature = "tls") && client.connection.dialled.socket().is_none() =>
            {
                client.socket.write_all(b"S").await?;
                let secured = tls::accept(client.socket, &client.connection, vec!["postgresql"]);
                let Some(socket) = secured.await else { return Ok(None) };
                client = Client { socket, inbox: Inbox::default(), ..client };
            }
            TLS_REQUEST | GSS_REQUEST => client.socket.write_all(b"N").await?,
            CANCEL_REQUEST => {
                let _awaiting = client.connection.context.tasks.awaiting();
                // A client gets no answer to this in any case.
                let _ = login::cancel(route, rest).await;
                return Ok(None);
            }
            version if version >> 16 == PROTOCOL_3 >> 16 => {
                let parameters = client.agree(version, rest, route).await?;
                return Ok(parameters.map(|parameters| (client, parameters)));
            }
            _ => return Err(io::Error::other("it spoke a protocol other than PostgreSQL's")),
        }
    }
}

impl Client {
    /// Settles on version 3.0, which every server speaks.
    async fn agree(
        &mut self,
        version: u32,
        mut rest: &[u8],
        route: &Route,
    ) -> io::Result<Option<Parameters>> {
        let (mut parameters, mut extensions) = (Parameters::new(), Vec::new());
        while rest != b"\0" {
            let (name, after) = split_text(rest)?;
            let value;
            (value, rest) = split_text(after)?;
            match name {
                _ if name.starts_with(b"_pq_.") => extensions.push([name, b"\0"].concat()),
                b"replication" if matches!(value, b"0" | b"false" | b"off" | b"no") => {}
                b"replication" => {
                    let reason = "replication can make and move slots, and is not relayed";
                    route.stopped(&self.connection, "a connection for replication", reason);
                    return self
                        .socket
                        .write_all(Message::fatal(reason).whole())
                        .await
                        .map(|()| None);
                }
                _ => parameters.push((name.to_vec(), value.to_vec())),
            }
        }
        if version != PROTOCOL_3 || !extensions.is_empty() {
            let (ours, count) = (PROTOCOL_3.to_be_bytes(), (extensions.len() as u32).to_be_bytes());
            let answer = Message::new(b'v', &[&ours, &count, &extensions.concat()]);
            self.socket.write_all(answer.whole()).await?;
        }
        Ok(Some(parameters))
    }
}
