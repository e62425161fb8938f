//! The relay for MySQL and MariaDB. It accepts any login, opens a session with a login of its own,
//! and passes on one statement at a time: to a test's copy, or to a real database for reading.

mod handshake;
mod link;
mod login;
mod packet;
mod routines;
mod session;
mod source;
pub(crate) mod sql;
#[cfg(all(test, unix))]
mod tests;
mod throwaway;

use std::io;
use std::sync::Arc;

use mysql_common::constants::{CapabilityFlags, StatusFlags};

use self::handshake::{LONGEST_LOGIN, Login};
use self::link::{Broken, Link, Result};
use self::login::Greeted;
use self::packet::{Refusal, Wire, malformed};
use self::source::Source;
use self::sql::Dialect;
pub(crate) use self::throwaway::STATEMENT_VARIABLE;
use self::throwaway::Throwaway;
use super::connection::Connection;
use super::database::{Route, Target};
use super::socket::Socket;
use super::tls;

pub(super) async fn serve(route: Arc<Route>, socket: Socket, connection: Arc<Connection>) {
    match relay(&route, socket, &connection).await {
        Ok(()) => {}
        Err(Broken::Client(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
            connection.report("it began a message that was cut off");
        }
        Err(Broken::Client(error)) => connection.report(&error.to_string()),
        Err(Broken::Server(error)) => route.lost(&connection, error),
    }
}

async fn relay(route: &Route, socket: Socket, connection: &Arc<Connection>) -> Result<()> {
    let mut client = Wire::new(socket, 0);
    let mut server = or_tell(&mut client, connection, Greeted::at(route)).await?;
    client.send(&handshake::greeting(&server.greeting)).await.map_err(Broken::Client)?;
    let mut packet = client.read(LONGEST_LOGIN).await.map_err(Broken::Client)?;
    if packet.as_deref().is_some_and(handshake::asks_for_tls) {
        let Some(secured) = tls::accept(client.stream, connection, Vec::new()).await else {
            return Ok(());
        };
        client = Wire::new(secured, client.sequence);
        packet = client.read(LONGEST_LOGIN).await.map_err(Broken::Client)?;
    }
    let Some(packet) = packet else {
        server.take_leave(route.url()).await;
        connection.understood();
        return Ok(());
    };
    let unreadable = || Broken::Client(malformed("it sent no MySQL login"));
    let mut login = Login::parse(&packet).ok_or_else(unreadable)?;
    loop {
        login.hear_out(&mut client).await.map_err(Broken::Client)?;
        connection.understood();
        let changed = open(route, server, &login, &mut client, connection).await?;
        let Some(arguments) = changed else { return Ok(()) };
        login = login.changed(&arguments).ok_or_else(unreadable)?;
        server = or_tell(&mut client, connection, Greeted::at(route)).await?;
    }
}

/// Serves one session. If the client ends it by changing its user, gives that command's arguments.
async fn open(
    route: &Route,
    server: Greeted,
    login: &Login,
    client: &mut Wire<Socket>,
    connection: &Connection,
) -> Result<Option<Vec<u8>>> {
    let version = String::from_utf8_lossy(server.greeting.server_version_ref()).into_owned();
    let id = server.greeting.connection_id();
    let asked = login.database.as_deref().map(String::from_utf8_lossy);
    let (mut url, mut like) = (route.url().clone(), login.clone());
    let throwaway = match &route.target {
        Target::Throwaway(copy) => {
            let mut throwaway = Throwaway::new(copy, &route.name, id, connection);
            url.database = asked.map(|name| throwaway.renamer.choose(&name)).or(url.database);
            Some(throwaway)
        }
        Target::Source(_) => {
            url.database = asked.map(String::from).or(url.database);
            // So the server itself makes sure that a message is the one statement that was judged.
            like.capabilities.remove(CapabilityFlags::CLIENT_MULTI_STATEMENTS);
            like.capabilities.remove(CapabilityFlags::CLIENT_LOCAL_FILES);
            None
        }
    };
    let server = or_tell(client, connection, server.log_in(&url, &like)).await?;
    let link = Link {
        client,
        connection,
        route,
        server,
        dialect: Dialect::of_server(&version),
        status: StatusFlags::empty(),
        shown_transaction: None,
        has_more: false,
        unread: 0,
    };
    match throwaway {
        Some(throwaway) => match session::serve(link, throwaway, login).await {
            // A client may kill its own session. The engine notices if the server has died.
            Err(Broken::Server(_)) => Ok(None),
            served => served,
        },
        None => session::serve(link, Source::new(), login).await,
    }
}

/// Waits for a step of the relay's own login. If that fails, the client hears why.
async fn or_tell<T>(
    client: &mut Wire<Socket>,
    connection: &Connection,
    step: impl Future<Output = io::Result<T>>,
) -> Result<T> {
    let _awaiting = connection.context.tasks.awaiting();
    let error = match login::in_time(step).await {
        Ok(done) => return Ok(done),
        Err(error) => error,
    };
    let refusal = error.get_ref().and_then(|cause| cause.downcast_ref::<Refusal>());
    // The server's own words would name the audit's login.
    let code = refusal.map_or(1105, |refusal| refusal.code);
    let refusal = Refusal::new(code, b"HY000", "dry-test cannot log in at the server");
    let _ = client.send(&refusal.packet()).await;
    Err(Broken::Server(error))
}
