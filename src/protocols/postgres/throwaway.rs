//! Passes a client's messages to its test's own copy, and the answers back, both at once.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::Client;
use super::login::Server;
use super::message::{Inbox, Message, closed, failing_statement, send, split_text};
use crate::lock;
use crate::protocols::connection::Connection;
use crate::protocols::database::{LAST_ANSWER_LIMIT, Route, ServerCopy};
use crate::sql::postgres::{Beyond, beyond_database, notified_channels, statements};
use crate::sql::{Dialect, tokens};

const DIALECT: Dialect = Dialect::Postgres { backslashes: false };
const BEYOND: &str = "it reaches beyond this database, so no throwaway can take it";
/// The tags of the messages that a client may send once it has logged in.
const CLIENT_TAGS: &[u8] = b"BCDEFHPQSXcdf";

struct Relay<'a> {
    route: &'a Route,
    copy: &'a ServerCopy,
    connection: &'a Connection,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How often the server has yet to say that it is ready.
    unanswered: usize,
    awaiting: Option<Arc<()>>,
    has_left: bool,
}

pub(super) async fn relay(client: Client, server: Server, route: &Route, copy: &ServerCopy) {
    let Client { socket, inbox, connection } = client;
    let process = server.key.first_chunk().map_or(0, |id| u32::from_be_bytes(*id));
    copy.journal.open_session(process.into(), connection.by.clone());
    let relay = Relay { route, copy, connection: &connection, state: Mutex::default() };
    let (from_client, to_client) = tokio::io::split(socket);
    let (from_server, to_server) = tokio::io::split(server.transport);
    let mut requests = pin!(relay.requests(inbox, from_client, to_server));
    let mut answers = pin!(relay.answers(server.greeting, server.inbox, from_server, to_client));
    let mut is_sending = true;
    let both = std::future::poll_fn(|context| {
        is_sending = is_sending && requests.as_mut().poll(context).is_pending();
        answers.as_mut().poll(context)
    });
    match connection.context.tasks.until_after_closing(LAST_ANSWER_LIMIT, both).await {
        Some(Ok(())) => {}
        Some(Err(error)) => route.lost(&connection, error),
        None => connection.report("a statement was still running long after the test had ended"),
    }
}

impl Relay<'_> {
    async fn requests(
        &self,
        mut inbox: Inbox,
        mut client: impl AsyncRead + Unpin,
        mut server: impl AsyncWrite + Unpin,
    ) {
        let mut out = Vec::new();
        loop {
            let taken = self.take_whole(&mut inbox, &mut out).await;
            // If the server has gone, the other direction finds that out.
            let is_sent = send(&mut server, &mut out).await.is_ok();
            if let Err(error) = taken {
                break self.connection.report(&error.to_string());
            }
            if !is_sent
                || lock(&self.state).has_left
                || !inbox.fill_from_client(&mut client, self.connection).await
            {
                break;
            }
        }
        // The session's end is awaited too, since only then does the server count its writes.
        let awaiting = Some(self.connection.context.tasks.awaiting());
        *lock(&self.state) = State { unanswered: 0, awaiting, has_left: true };
        let _ = server.shutdown().await;
    }

    /// Moves every whole message to `out`.
    async fn take_whole(&self, inbox: &mut Inbox, out: &mut Vec<u8>) -> io::Result<()> {
        while let Some(mut message) = inbox.take()? {
            if !CLIENT_TAGS.contains(&message.tag()) {
                return Err(super::message::malformed());
            }
            {
                let mut state = lock(&self.state);
                state.unanswered += usize::from(matches!(message.tag(), b'Q' | b'S' | b'F'));
                state.has_left |= message.tag() == b'X';
                state.awaiting.get_or_insert_with(|| self.connection.context.tasks.awaiting());
            }
            if matches!(message.tag(), b'Q' | b'P') {
                message = self.examine(message).await?;
            }
            out.extend_from_slice(message.whole());
        }
        // The server may close at once, and nothing is read after that.
        if lock(&self.state).has_left {
            self.connection.understood();
        }
        Ok(())
    }

    /// Gives the message to send in its place.
    async fn examine(&self, message: Message) -> io::Result<Message> {
        let (name, rest) = match message.tag() {
            b'P' => split_text(message.body())?,
            _ => (&[][..], message.body()),
        };
        let (sql, _) = split_text(rest)?;
        let is_refused = |statement: &&[u8]| match beyond_database(tokens(statement, DIALECT)) {
            Some(Beyond::Roles | Beyond::Files) => !self.copy.is_being_set_up,
            beyond => beyond.is_some(),
        };
        if let Some(statement) = statements(sql, false).map(|at| &sql[at]).find(is_refused) {
            self.route.stopped(self.connection, &String::from_utf8_lossy(statement), BEYOND);
            let failing = failing_statement("42501", &format!("dry-test: {BEYOND}"));
            return Ok(match message.tag() {
                b'P' => Message::new(b'P', &[name, b"\0", failing.as_bytes(), b"\0\0\0"]),
                tag => Message::new(tag, &[failing.as_bytes(), b"\0"]),
            });
        }
        if let Some(listen) = &self.copy.listen {
            let mut channels = Vec::new();
            notified_channels(sql, 0, &mut channels);
            for channel in channels {
                let listen = listen.clone();
                tokio::task::spawn_blocking(move || listen(&channel)).await?;
            }
        }
        Ok(message)
    }

    /// Ends when the server has closed the session. It is an error if nothing explains that.
    async fn answers(
        &self,
        mut out: Vec<u8>,
        mut inbox: Inbox,
        mut server: impl AsyncRead + Unpin,
        mut client: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut last_error = None;
        loop {
            let mut is_ready = false;
            while let Some(message) = inbox.take()? {
                let unanswered = |change: fn(usize) -> usize| {
                    let mut state = lock(&self.state);
                    state.unanswered = change(state.unanswered);
                };
                match message.tag() {
                    b'Z' => unanswered(|count| count.saturating_sub(1)),
                    // During a COPY from the client, the server skips every Sync.
                    b'G' => unanswered(|_| 0),
                    _ => {}
                }
                is_ready = message.tag() == b'Z';
                out.extend_from_slice(message.whole());
                last_error = Some(message).filter(|message| message.tag() == b'E');
            }
            send(&mut client, &mut out).await?;
            if is_ready {
                let mut state = lock(&self.state);
                let is_done = state.unanswered == 0 && !state.has_left;
                state.awaiting.take_if(|_| is_done);
            }
            if !inbox.fill(&mut server).await.unwrap_or(false) {
                break;
            }
        }
        client.shutdown().await?;
        match last_error.map(|error| (error.field(b'C'), error.field(b'M'))) {
            Some((code, text)) if code == "08P01" => self.connection.report(&text),
            None if !lock(&self.state).has_left => return Err(closed()),
            // The test may have ended the session itself. If the server has died, its copy says so.
            _ => {}
        }
        Ok(())
    }
}
