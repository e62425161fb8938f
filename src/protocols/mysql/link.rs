//! A client, and the relay's own session for it.

use std::io;

use mysql_common::constants::{Command, StatusFlags};
use mysql_common::io::ParseBuf;

use super::login::ServerWire;
use super::packet::{self, LONGEST_PACKET, OK, Refusal, Wire, is_eof, malformed};
use super::sql::Dialect;
use crate::protocols::connection::Connection;
use crate::protocols::database::Route;
use crate::protocols::socket::Socket;

const ASKS_FOR_FILE: u8 = 0xfb;
const NULL: u8 = 0xfb;
const MORE_RESULTS: StatusFlags = StatusFlags::SERVER_MORE_RESULTS_EXISTS;
pub(super) const IN_READ_ONLY_TRANSACTION: StatusFlags =
    StatusFlags::SERVER_STATUS_IN_TRANS.union(StatusFlags::SERVER_STATUS_IN_TRANS_READONLY);

/// Which side ended a connection out of turn.
pub(super) enum Broken {
    Client(io::Error),
    Server(io::Error),
}

pub(super) type Result<T> = std::result::Result<T, Broken>;

/// How the server answered a command.
pub(super) enum Outcome {
    Done {
        has_warnings: bool,
    },
    /// With the statement's number.
    Prepared(u32),
    Failed(Refusal),
}

/// The rows of one of the relay's own queries, in which NULL is empty.
type Rows = Vec<Vec<Vec<u8>>>;
type Answer = std::result::Result<Rows, Refusal>;

pub(super) struct Link<'a> {
    pub client: &'a mut Wire<Socket>,
    pub connection: &'a Connection,
    pub route: &'a Route,
    pub server: ServerWire,
    pub dialect: Dialect,
    /// As the server last gave it.
    pub status: StatusFlags,
    /// Whether the client is told that it is in a transaction, where the server's word will not do.
    pub shown_transaction: Option<bool>,
    /// Whether the client's message has another statement after this one.
    pub has_more: bool,
    /// Replies to the relay's own statements that nobody has read yet.
    pub unread: usize,
}

pub(super) fn command(code: Command, arguments: &[u8]) -> Vec<u8> {
    [&[code as u8], arguments].concat()
}

impl Link<'_> {
    async fn send_command(&mut self, command: &[u8]) -> Result<()> {
        self.server.sequence = 0;
        self.server.write(command).await.map_err(Broken::Server)
    }

    /// Queues a statement of the relay's own, which gives no rows and is allowed to fail.
    pub async fn queue(&mut self, statement: &str) -> Result<()> {
        self.unread += 1;
        self.send_command(&command(Command::COM_QUERY, statement.as_bytes())).await
    }

    /// Sends a command, and gives the first packet of its reply.
    async fn ask(&mut self, command: &[u8]) -> Result<Vec<u8>> {
        self.send_command(command).await?;
        self.server.flush().await.map_err(Broken::Server)?;
        for _ in 0..std::mem::take(&mut self.unread) {
            self.hear().await?;
        }
        self.hear().await
    }

    async fn hear(&mut self) -> Result<Vec<u8>> {
        let closed = || io::Error::other("it closed the connection");
        let packet = self.server.read(LONGEST_PACKET).await;
        packet.and_then(|packet| packet.ok_or_else(closed)).map_err(Broken::Server)
    }

    /// Runs a query of the relay's own.
    pub async fn query(&mut self, statement: impl AsRef<[u8]>) -> Result<Answer> {
        self.run(&command(Command::COM_QUERY, statement.as_ref())).await
    }

    /// As [`Self::query`], where the session cannot go on unless it succeeds.
    pub async fn insist_on_query(&mut self, statement: impl AsRef<[u8]>) -> Result<Rows> {
        self.insist(&command(Command::COM_QUERY, statement.as_ref())).await
    }

    pub async fn insist(&mut self, command: &[u8]) -> Result<Rows> {
        self.run(command).await?.map_err(|refusal| Broken::Server(io::Error::other(refusal)))
    }

    async fn run(&mut self, command: &[u8]) -> Result<Answer> {
        let (mut packet, mut rows) = (self.ask(command).await?, Vec::new());
        let mut awaited_ends = if packet.first() == Some(&OK) { 0 } else { 2 };
        while awaited_ends > 0 {
            if let Some(refusal) = Refusal::parse(&packet) {
                return Ok(Err(refusal));
            }
            packet = self.hear().await?;
            if is_eof(&packet) {
                awaited_ends -= 1;
            } else if awaited_ends == 1 {
                rows.push(fields(&packet));
            }
        }
        self.note_status(&mut packet)?;
        Ok(Ok(rows))
    }

    /// Keeps the status in an OK or EOF packet, and replaces it with what the client is to see.
    fn note_status(&mut self, packet: &mut [u8]) -> Result<()> {
        let unreadable = || Broken::Server(malformed("its reply cannot be read"));
        let bytes = packet::status_bytes(packet).ok_or_else(unreadable)?;
        self.status = StatusFlags::from_bits_retain(u16::from_le_bytes(*bytes));
        *bytes = self.shown(self.status).bits().to_le_bytes();
        Ok(())
    }

    fn shown(&self, mut status: StatusFlags) -> StatusFlags {
        if let Some(is_open) = self.shown_transaction {
            status.remove(IN_READ_ONLY_TRANSACTION);
            status.set(StatusFlags::SERVER_STATUS_IN_TRANS, is_open);
        }
        if self.has_more { status | MORE_RESULTS } else { status }
    }

    /// For a reply that the relay makes up.
    pub fn session_status(&self) -> StatusFlags {
        let lasting = StatusFlags::SERVER_STATUS_AUTOCOMMIT
            | StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES
            | IN_READ_ONLY_TRANSACTION;
        self.shown(self.status & lasting)
    }

    pub async fn tell(&mut self, packet: &[u8]) -> Result<()> {
        self.client.write(packet).await.map_err(Broken::Client)
    }

    pub async fn agree(&mut self) -> Result<Outcome> {
        self.tell(&packet::ok(self.session_status())).await?;
        Ok(Outcome::Done { has_warnings: false })
    }

    /// Answers in the server's place, and records the attempt.
    pub async fn stop(
        &mut self,
        statement: &[u8],
        reason: &str,
        refusal: Refusal,
    ) -> Result<Outcome> {
        self.record_stopped(statement, reason);
        self.tell(&refusal.packet()).await?;
        Ok(Outcome::Failed(refusal))
    }

    pub fn record_stopped(&self, statement: &[u8], reason: &str) {
        self.route.stopped(self.connection, &String::from_utf8_lossy(statement), reason);
    }

    /// Sends a command, and streams its whole reply to the client.
    pub async fn forward(&mut self, command: &[u8]) -> Result<Outcome> {
        let is = |code: Command| command.first() == Some(&(code as u8));
        if is(Command::COM_STMT_CLOSE) || is(Command::COM_STMT_SEND_LONG_DATA) {
            return self
                .send_command(command)
                .await
                .map(|()| Outcome::Done { has_warnings: false });
        }
        let mut first = self.ask(command).await?;
        loop {
            let outcome = match first.first().copied() {
                _ if is(Command::COM_STATISTICS) => return self.pass_line(&first).await,
                Some(OK) if is(Command::COM_STMT_PREPARE) => {
                    return self.pass_prepared(&first).await;
                }
                _ if is(Command::COM_STMT_FETCH) || is(Command::COM_FIELD_LIST) => {
                    return self.pass_list(Some(first)).await;
                }
                Some(ASKS_FOR_FILE) => {
                    first = self.pass_file(&first).await?;
                    continue;
                }
                Some(OK) => {
                    self.note_status(&mut first)?;
                    self.tell(&first).await?;
                    Outcome::Done { has_warnings: packet::has_warnings(&first) }
                }
                // An error is a list that ends at once.
                Some(packet::ERROR | packet::EOF) => return self.pass_list(Some(first)).await,
                _ => self.pass_rows(first).await?,
            };
            if matches!(outcome, Outcome::Failed(_)) || !self.status.contains(MORE_RESULTS) {
                return Ok(outcome);
            }
            first = self.hear().await?;
        }
    }

    async fn pass_line(&mut self, line: &[u8]) -> Result<Outcome> {
        self.tell(line).await.map(|()| Outcome::Done { has_warnings: false })
    }

    /// Passes on columns or rows, up to the packet that ends them.
    async fn pass_list(&mut self, mut first: Option<Vec<u8>>) -> Result<Outcome> {
        loop {
            let mut packet = match first.take() {
                Some(packet) => packet,
                None => self.hear().await?,
            };
            if is_eof(&packet) {
                self.note_status(&mut packet)?;
                return self.pass_line(&packet).await;
            }
            self.tell(&packet).await?;
            if let Some(refusal) = Refusal::parse(&packet) {
                return Ok(Outcome::Failed(refusal));
            }
        }
    }

    async fn pass_rows(&mut self, column_count: Vec<u8>) -> Result<Outcome> {
        let columns = self.pass_list(Some(column_count)).await?;
        // The client fetches a cursor's rows by itself.
        let has_cursor = self.status.contains(StatusFlags::SERVER_STATUS_CURSOR_EXISTS);
        match columns {
            Outcome::Done { .. } if !has_cursor => self.pass_list(None).await,
            outcome => Ok(outcome),
        }
    }

    async fn pass_prepared(&mut self, header: &[u8]) -> Result<Outcome> {
        let [_, a, b, c, d, counts @ ..] = header else {
            return Err(Broken::Server(malformed("its reply cannot be read")));
        };
        self.tell(header).await?;
        // A list each for the parameters and the columns, if there are any.
        for _ in counts.chunks(2).take(2).filter(|count| *count != [0, 0]) {
            self.pass_list(None).await?;
        }
        Ok(Outcome::Prepared(u32::from_le_bytes([*a, *b, *c, *d])))
    }

    /// Passes on the file of `LOAD DATA LOCAL`, and gives the server's answer to it.
    async fn pass_file(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        self.client.send(request).await.map_err(Broken::Client)?;
        loop {
            self.connection.heard();
            let part = self.client.read(LONGEST_PACKET).await.map_err(Broken::Client)?;
            let part = part.ok_or_else(|| Broken::Client(malformed("its file was cut off")))?;
            self.server.send(&part).await.map_err(Broken::Server)?;
            if part.is_empty() {
                self.connection.understood();
                return self.hear().await;
            }
        }
    }
}

fn fields(row: &[u8]) -> Vec<Vec<u8>> {
    let mut row = ParseBuf(row);
    let field = || match row.0.first()? {
        &NULL => row.checked_eat(1).map(|_| Vec::new()),
        _ => row.checked_eat_lenenc_str().map(<[u8]>::to_vec),
    };
    std::iter::from_fn(field).collect()
}
