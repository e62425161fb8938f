//! Sends messages to the real server, and gives each answer to whoever asked: the client or the guard.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::purpose::Purpose;
use crate::protocols::database::{LAST_ANSWER_LIMIT, Route};
use crate::protocols::postgres::Client;
use crate::protocols::postgres::login::{Server, cancel};
use crate::protocols::postgres::message::{Message, closed, send, split_text};

/// No more than this is sent before its answers are read. The sockets' buffers hold it, so the server
/// can never wait for us to read while we wait for it.
const LARGEST_BATCH: usize = 32 << 10;

/// A statement of the client's.
pub(super) struct Statement {
    pub sql: Vec<u8>,
    /// What follows the text in its Parse.
    pub types: Vec<u8>,
    pub purpose: Purpose,
}

impl Statement {
    /// Without a name.
    pub fn parse(&self) -> Message {
        Message::new(b'P', &[b"\0", &self.sql, b"\0", &self.types])
    }

    pub fn asks_for_id(&self) -> bool {
        self.mentions("txid_current") || self.mentions("pg_current_xact_id")
    }

    fn mentions(&self, word: &str) -> bool {
        String::from_utf8_lossy(&self.sql).to_ascii_lowercase().contains(word)
    }
}

/// Which of the answers to a message the client gets. It always gets an error.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    All,
    /// Those that a simple query has.
    Results,
    Nothing,
}

enum Awaited {
    Server {
        request: u8,
        shown: Shown,
        statement: Option<Arc<Statement>>,
    },
    /// The guard's own answer, which must wait its turn.
    Own(Message),
}

pub(super) struct Exchange<'a> {
    pub client: Client,
    server: Server,
    pub route: &'a Route,
    to_client: Vec<u8>,
    to_server: Vec<u8>,
    awaited: VecDeque<Awaited>,
    /// After an error, every message up to the next Sync is skipped.
    pub is_skipping: bool,
    /// Something has been sent since the last Sync.
    pub is_unsynchronised: bool,
    /// What the server last said of its transaction.
    pub status: u8,
    /// Whether a backslash escapes in an ordinary string.
    pub backslashes: bool,
    /// The first value of the last row that the guard asked for, unless that was NULL.
    pub own_value: Option<Vec<u8>>,
    /// The statements that have run to their end, until the session takes them.
    pub completed: Vec<Arc<Statement>>,
}

impl<'a> Exchange<'a> {
    pub fn new(client: Client, mut server: Server, route: &'a Route) -> Self {
        let to_client = std::mem::take(&mut server.greeting);
        const ESCAPING: &[u8] = b"standard_conforming_strings\0off";
        Self {
            backslashes: to_client.windows(ESCAPING.len()).any(|window| window == ESCAPING),
            client,
            server,
            route,
            to_client,
            to_server: Vec::new(),
            awaited: VecDeque::new(),
            is_skipping: false,
            is_unsynchronised: false,
            status: b'I',
            own_value: None,
            completed: Vec::new(),
        }
    }

    /// Queues a message for the server.
    pub fn ask(&mut self, message: &Message, shown: Shown, statement: Option<&Arc<Statement>>) {
        self.send_ahead(message);
        self.expect(message.tag(), shown, statement.cloned());
    }

    /// Queues a message whose answer is not read until it is [expected](Self::expect). Nothing else may
    /// be asked in between.
    pub fn send_ahead(&mut self, message: &Message) {
        self.to_server.extend_from_slice(message.whole());
    }

    pub fn expect(&mut self, request: u8, shown: Shown, statement: Option<Arc<Statement>>) {
        self.is_unsynchronised = !matches!(request, b'S' | b'Q');
        self.awaited.push_back(Awaited::Server { request, shown, statement });
    }

    /// Queues an answer of the guard's own.
    pub fn answer(&mut self, message: Message) {
        self.awaited.push_back(Awaited::Own(message));
    }

    /// Call it before queueing this many bytes.
    pub async fn make_room(&mut self, size: usize) -> io::Result<()> {
        if self.to_server.len() + size > LARGEST_BATCH || self.awaited.len() > LARGEST_BATCH {
            self.settle().await?;
        }
        Ok(())
    }

    pub fn stopped(&self, statement: &Statement, reason: &str) {
        self.route.stopped(
            &self.client.connection,
            &String::from_utf8_lossy(&statement.sql),
            reason,
        );
    }

    pub async fn flush_client(&mut self) -> io::Result<()> {
        send(&mut self.client.socket, &mut self.to_client).await
    }

    /// Sends what is queued, and reads every answer.
    pub async fn settle(&mut self) -> io::Result<()> {
        let _awaiting = self.client.connection.context.tasks.awaiting();
        let is_flushed =
            matches!(self.awaited.back(), Some(Awaited::Server { request: b'S' | b'Q', .. }));
        if !self.to_server.is_empty() && !is_flushed {
            self.to_server.extend_from_slice(Message::new(b'H', &[]).whole());
        }
        send(&mut self.server.transport, &mut self.to_server).await?;
        let tasks = self.client.connection.context.tasks.clone();
        loop {
            match tasks.until_after_closing(LAST_ANSWER_LIMIT / 5, self.read_answers()).await {
                Some(read) => return read,
                // It must hold no lock once its test has ended.
                None => cancel(self.route, &self.server.key).await?,
            }
        }
    }

    async fn read_answers(&mut self) -> io::Result<()> {
        while let Some(awaited) = self.awaited.front() {
            if let Awaited::Own(message) = awaited {
                self.to_client.extend_from_slice(message.whole());
                self.awaited.pop_front();
            } else if let Some(message) = self.server.inbox.take()? {
                self.take_answer(&message)?;
            } else {
                if self.to_client.len() > LARGEST_BATCH {
                    // Taken first, so that nothing is written twice if this wait is cut short.
                    send(&mut self.client.socket, &mut std::mem::take(&mut self.to_client)).await?;
                }
                if !self.server.inbox.fill(&mut self.server.transport).await? {
                    return Err(closed());
                }
            }
        }
        Ok(())
    }

    fn take_answer(&mut self, answer: &Message) -> io::Result<()> {
        let Some(&Awaited::Server { request, shown, ref statement }) = self.awaited.front() else {
            return Ok(());
        };
        let is_shown = match (answer.tag(), shown) {
            (b'D', Shown::Nothing) => {
                self.own_value = answer.body().get(6..).filter(|it| !it.is_empty()).map(Vec::from);
                false
            }
            (b'D', _) => true,
            (b'E', _) => return self.take_error(answer, request, statement.clone()),
            (b'G' | b'W', _) => return Err(io::Error::other("it waits for rows to write")),
            (b'Z', _) | (_, Shown::Nothing) | (b'1' | b'2' | b'n', Shown::Results) => false,
            _ => true,
        };
        if is_shown {
            self.to_client.extend_from_slice(answer.whole());
        }
        match (request, answer.tag()) {
            (_, b'S') if is_shown => {
                if let (b"standard_conforming_strings", value) = split_text(answer.body())? {
                    self.backslashes = value == b"off\0";
                }
                return Ok(());
            }
            (b'S' | b'Q', b'Z') => self.status = answer.body().first().copied().unwrap_or_default(),
            (b'E', b'C') => self.completed.extend(statement.clone()),
            (b'P', b'1')
            | (b'B', b'2')
            | (b'C', b'3')
            | (b'D', b'T' | b'n')
            | (b'E', b'I' | b's') => {}
            _ => return Ok(()),
        }
        self.awaited.pop_front();
        Ok(())
    }

    fn take_error(
        &mut self,
        error: &Message,
        request: u8,
        statement: Option<Arc<Statement>>,
    ) -> io::Result<()> {
        let (code, text) = (error.field(b'C'), error.field(b'M'));
        if matches!(&*error.field(b'V'), "FATAL" | "PANIC") {
            return Err(io::Error::other(text));
        }
        if request == b'Q' {
            return Ok(());
        }
        let is_write = |statement: &Statement| match &*code {
            // Read-only; not inside a transaction; a procedure that commits.
            "25006" | "25001" | "2D000" => true,
            // A login that may only read is refused these before the transaction is asked.
            "42501" => statement.mentions("nextval") || statement.mentions("setval"),
            _ => matches!(statement.purpose, Purpose::Refused(_)) && code != "25P02",
        };
        match statement {
            Some(statement) if is_write(&statement) => self.stopped(&statement, &text),
            None if code == "25006" => {
                self.route.stopped(&self.client.connection, "a prepared statement", &text)
            }
            _ => {}
        }
        self.to_client.extend_from_slice(error.whole());
        self.is_skipping = true;
        self.awaited.retain(|awaited| matches!(awaited, Awaited::Server { request: b'S', .. }));
        Ok(())
    }
}
