//! A session on a real database, which can read it and nothing else.
//!
//! No single wall is enough, so there are three:
//!
//! 1. Every statement runs in a read-only transaction of the guard's, so the server judges it. It
//!    goes by the extended protocol, where the server takes one statement at a time and skips all
//!    that follows a failed `BEGIN`.
//! 2. That transaction is always rolled back. The client's own `BEGIN` and `COMMIT` never arrive.
//! 3. The few commands and functions that work in spite of both are refused by name.

mod exchange;
mod purpose;
mod transaction;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use self::exchange::{Exchange, Shown, Statement};
use self::purpose::{Control, Purpose};
use self::transaction::{Setting, Transaction};
use super::Client;
use super::login::Server;
use super::message::{Message, failing_statement, malformed, split_text};
use crate::protocols::database::Route;
use crate::sql::postgres::statements;

/// A Parse's end when it declares no types, and a Bind's when it has no parameters.
const NO_TYPES: &[u8] = &[0; 2];
const NO_PARAMETERS: &[u8] = &[0; 6];
/// Some functions write although the transaction is read-only. It then has an id.
const ASK_AND_ROLL_BACK: &[u8] = b"SELECT pg_catalog.txid_current_if_assigned(); ROLLBACK\0";

struct Session<'a> {
    exchange: Exchange<'a>,
    transaction: Transaction,
    /// The real transaction has begun.
    is_open: bool,
    statements: HashMap<Vec<u8>, Arc<Statement>>,
    portals: HashMap<Vec<u8>, Arc<Statement>>,
    /// The guard's own statements have replaced the client's unnamed one on the server.
    has_lost_unnamed: bool,
    /// For each setting that has been bound but has not run, what follows the names in its Bind.
    parameters: Vec<(Arc<Statement>, Vec<u8>)>,
    /// To blame if the real transaction turns out to have written.
    last_run: Option<Arc<Statement>>,
    /// It has asked for its own id, which it otherwise gets only by writing.
    has_asked_for_id: bool,
    /// A cursor may keep it open beyond the client's transaction.
    may_hold_cursor: bool,
    /// Its end has been sent, and the answer is yet to be read.
    is_ending: bool,
}

/// Why a session ended early.
enum Fault {
    Client(io::Error),
    Server(io::Error),
}

pub(super) async fn relay(client: Client, server: Server, route: &Route) {
    let connection = client.connection.clone();
    let mut session = Session {
        exchange: Exchange::new(client, server, route),
        transaction: Transaction::default(),
        is_open: false,
        statements: HashMap::new(),
        portals: HashMap::new(),
        has_lost_unnamed: false,
        parameters: Vec::new(),
        last_run: None,
        has_asked_for_id: false,
        may_hold_cursor: false,
        is_ending: false,
    };
    let served = session.serve().await;
    if let Err(Fault::Client(error)) = &served {
        connection.report(&error.to_string());
    }
    // What the client has sent is judged, even if it has not waited for the answer.
    let ended = match served {
        Err(Fault::Server(error)) => Err(error),
        _ => session.end().await,
    };
    ended.unwrap_or_else(|error| route.lost(&connection, error));
}

impl Session<'_> {
    async fn serve(&mut self) -> Result<(), Fault> {
        loop {
            let client = &mut self.exchange.client;
            match client.inbox.take().map_err(Fault::Client)? {
                Some(message) if message.tag() == b'X' => {
                    client.connection.understood();
                    return Ok(());
                }
                Some(message) => self.take(&message).await?,
                None => {
                    self.exchange.flush_client().await.map_err(Fault::Client)?;
                    let client = &mut self.exchange.client;
                    if !client.inbox.fill_from_client(&mut client.socket, &client.connection).await
                    {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn end(&mut self) -> io::Result<()> {
        self.synchronise().await?;
        self.roll_back().await
    }

    async fn take(&mut self, message: &Message) -> Result<(), Fault> {
        let body = message.body();
        let text = |bytes| split_text(bytes).map_err(Fault::Client);
        self.exchange.make_room(body.len()).await.map_err(Fault::Server)?;
        match (message.tag(), body) {
            (b'S', _) => return self.sync().await.map_err(Fault::Server),
            (b'H', _) => return self.settle().await.map_err(Fault::Server),
            // The rest of a COPY that the server has refused.
            (b'd' | b'c' | b'f', _) => {}
            _ if self.exchange.is_skipping => {}
            (b'Q', _) => return self.simple_query(text(body)?.0).await.map_err(Fault::Server),
            (b'P', _) => {
                let (name, rest) = text(body)?;
                let (sql, types) = text(rest)?;
                self.parse(name, sql, types, Shown::All);
            }
            (b'B', _) => {
                let (portal, rest) = text(body)?;
                let (name, parameters) = text(rest)?;
                self.bind(portal, name, parameters, Shown::All);
            }
            (b'D', [kind @ (b'S' | b'P'), rest @ ..]) => {
                self.describe(*kind, text(rest)?.0, Shown::All)
            }
            (b'C', [kind @ (b'S' | b'P'), rest @ ..]) => {
                let known = if *kind == b'S' { &mut self.statements } else { &mut self.portals };
                known.remove(text(rest)?.0);
                self.exchange.ask(message, Shown::All, None);
            }
            (b'E', _) => {
                let (portal, limit) = text(body)?;
                return self.execute(portal, limit, Shown::All).await.map_err(Fault::Server);
            }
            (b'F', _) => {
                let sql = b"a function, called by its number".to_vec();
                self.refuse(&Arc::new(Statement {
                    sql,
                    types: vec![],
                    purpose: Purpose::unclear(),
                }));
                return self.sync().await.map_err(Fault::Server);
            }
            _ => return Err(Fault::Client(malformed())),
        }
        Ok(())
    }

    async fn simple_query(&mut self, sql: &[u8]) -> io::Result<()> {
        let mut is_empty = true;
        for at in statements(sql, self.exchange.backslashes) {
            is_empty = false;
            self.exchange.make_room(at.len()).await?;
            if self.exchange.is_skipping {
                break;
            }
            self.parse(b"", &sql[at], NO_TYPES, Shown::Results);
            self.bind(b"", b"", NO_PARAMETERS, Shown::Results);
            self.describe(b'P', b"", Shown::Results);
            self.execute(b"", &[0; 4], Shown::Results).await?;
        }
        if is_empty {
            self.exchange.answer(Message::new(b'I', &[]));
        }
        self.sync().await
    }

    fn parse(&mut self, name: &[u8], sql: &[u8], types: &[u8], shown: Shown) {
        let purpose = Purpose::of(sql, self.exchange.backslashes);
        let statement = Arc::new(Statement { sql: sql.to_vec(), types: types.to_vec(), purpose });
        match statement.purpose {
            Purpose::Control(_) => self.answer_unless_simple(b'1', shown),
            // Now, so that the server never holds a statement that must not run.
            Purpose::Refused(_) => return self.refuse(&statement),
            _ => {
                self.open();
                let parse = Message::new(b'P', &[name, b"\0", sql, b"\0", types]);
                self.exchange.ask(&parse, shown, Some(&statement));
                self.has_lost_unnamed &= !name.is_empty();
            }
        }
        self.statements.insert(name.to_vec(), statement);
    }

    fn bind(&mut self, portal: &[u8], name: &[u8], parameters: &[u8], shown: Shown) {
        let statement = self.statements.get(name).cloned();
        match statement.as_ref().map(|it| (&it.purpose, it)) {
            Some((Purpose::Control(_), _)) => self.answer_unless_simple(b'2', shown),
            known => {
                if let Some((Purpose::Setting(_), setting)) = known {
                    self.parameters.push((setting.clone(), parameters.to_vec()));
                }
                self.open_for(name);
                let bind = Message::new(b'B', &[portal, b"\0", name, b"\0", parameters]);
                self.exchange.ask(&bind, shown, statement.as_ref());
            }
        }
        match statement {
            Some(statement) => self.portals.insert(portal.to_vec(), statement),
            None => self.portals.remove(portal),
        };
    }

    fn describe(&mut self, kind: u8, name: &[u8], shown: Shown) {
        let known = if kind == b'S' { &self.statements } else { &self.portals };
        if known.get(name).is_some_and(|it| matches!(it.purpose, Purpose::Control(_))) {
            if kind == b'S' {
                self.exchange.answer(Message::new(b't', &[NO_TYPES]));
            }
            return self.answer_unless_simple(b'n', shown);
        }
        if kind == b'S' {
            self.open_for(name)
        } else {
            self.open()
        }
        self.exchange.ask(&Message::new(b'D', &[&[kind], name, b"\0"]), shown, None);
    }

    async fn execute(&mut self, portal: &[u8], limit: &[u8], shown: Shown) -> io::Result<()> {
        let statement = self.portals.get(portal).cloned();
        if let Some(known) = &statement
            && let Purpose::Control(control) = known.purpose
        {
            return self.control(control, &known.sql).await;
        }
        self.open();
        self.may_hold_cursor |=
            statement.as_ref().is_some_and(|it| matches!(it.purpose, Purpose::Hold(_)));
        self.exchange.ask(&Message::new(b'E', &[portal, b"\0", limit]), shown, statement.as_ref());
        Ok(())
    }

    fn answer_unless_simple(&mut self, tag: u8, shown: Shown) {
        if shown == Shown::All {
            self.exchange.answer(Message::new(tag, &[]));
        }
    }

    async fn control(&mut self, control: Control, sql: &[u8]) -> io::Result<()> {
        self.settle().await?;
        if self.exchange.is_skipping {
            return Ok(());
        }
        let transaction = &mut self.transaction;
        let tag = match control {
            Control::Begin(isolation) => {
                (transaction.is_explicit, transaction.isolation) = (true, isolation);
                "BEGIN"
            }
            Control::SetTransaction(isolation) => {
                transaction.isolation = isolation.or(transaction.isolation);
                "SET"
            }
            Control::SetSnapshot => {
                transaction.snapshot = Some(sql.to_vec());
                "SET"
            }
            Control::SetDefault(isolation) => {
                transaction.default_isolation = isolation.or(transaction.default_isolation);
                "SET"
            }
            Control::End { commits, chains } => {
                let isolation = transaction.isolation.filter(|_| chains);
                // A savepoint may have mended it, which only a Sync tells.
                self.synchronise().await?;
                let commits = commits && !self.transaction.has_failed;
                if self.transaction.end(commits) {
                    self.roll_back().await?;
                }
                (self.transaction.is_explicit, self.transaction.isolation) = (chains, isolation);
                if commits { "COMMIT" } else { "ROLLBACK" }
            }
            Control::DiscardAll => {
                self.synchronise().await?;
                self.roll_back().await?;
                self.transaction = Transaction::default();
                self.statements.clear();
                self.open();
                self.run_own(b"DEALLOCATE ALL", None);
                "DISCARD ALL"
            }
        };
        self.exchange.answer(Message::new(b'C', &[tag.as_bytes(), b"\0"]));
        Ok(())
    }

    /// Has the server fail in its place.
    fn refuse(&mut self, statement: &Arc<Statement>) {
        if let Purpose::Refused(error) = &statement.purpose {
            self.open();
            self.run_own(failing_statement("25006", error).as_bytes(), Some(statement));
        }
    }

    /// Begins the real transaction, unless it is open. Nothing of the client's is sent outside one.
    fn open(&mut self) {
        if std::mem::replace(&mut self.is_open, true) {
            return;
        }
        self.run_own(self.transaction.begin_statement().as_bytes(), None);
        // Once it has its snapshot, no SET can make it writable.
        let snapshot = self.transaction.snapshot.clone();
        self.run_own(snapshot.as_deref().unwrap_or(b"SELECT"), None);
        for setting in &self.transaction.settings {
            for message in setting.messages.iter().chain([&execute_unnamed()]) {
                self.exchange.ask(message, Shown::Nothing, None);
            }
        }
    }

    /// As [`Self::open`], for a message that names this statement.
    fn open_for(&mut self, name: &[u8]) {
        self.open();
        if name.is_empty()
            && std::mem::take(&mut self.has_lost_unnamed)
            && let Some(unnamed) = self.statements.get(name)
        {
            self.exchange.ask(&unnamed.parse(), Shown::Nothing, Some(unnamed));
        }
    }

    fn run_own(&mut self, sql: &[u8], in_place_of: Option<&Arc<Statement>>) {
        let parse = Message::new(b'P', &[b"\0", sql, b"\0", NO_TYPES]);
        for message in [parse, bind_unnamed(NO_PARAMETERS), execute_unnamed()] {
            self.exchange.ask(&message, Shown::Nothing, in_place_of);
        }
        self.has_lost_unnamed = true;
    }

    /// Reads every answer, and takes note of the statements that have run.
    async fn settle(&mut self) -> io::Result<()> {
        self.exchange.settle().await?;
        for statement in std::mem::take(&mut self.exchange.completed) {
            self.exchange.route.let_through(&self.exchange.client.connection);
            let cursors = &mut self.transaction.held_cursors;
            match &statement.purpose {
                Purpose::Setting(name) => self.keep_setting(name.clone(), &statement)?,
                Purpose::Hold(name) => drop(cursors.insert(name.clone())),
                Purpose::Close(Some(name)) => drop(cursors.remove(name)),
                Purpose::Close(None) => cursors.clear(),
                _ => {}
            }
            self.has_asked_for_id |= statement.asks_for_id();
            self.last_run = Some(statement);
        }
        Ok(())
    }

    fn keep_setting(
        &mut self,
        name: Option<Vec<u8>>,
        statement: &Arc<Statement>,
    ) -> io::Result<()> {
        let bound = self.parameters.iter().position(|(own, _)| Arc::ptr_eq(own, statement));
        let Some((_, parameters)) = bound.map(|at| self.parameters.remove(at)) else {
            return Ok(());
        };
        let name = name.unwrap_or_else(|| [&statement.sql[..], &parameters].concat());
        let setting = Setting { name, messages: [statement.parse(), bind_unnamed(&parameters)] };
        match self.transaction.set(setting) {
            true => Ok(()),
            false => {
                Err(io::Error::other("the session has more settings than can be carried along"))
            }
        }
    }

    /// Has the server say how its transaction stands.
    async fn synchronise(&mut self) -> io::Result<()> {
        if self.exchange.is_unsynchronised {
            self.exchange.ask(&Message::new(b'S', &[]), Shown::All, None);
        }
        self.settle().await?;
        self.transaction.has_failed = self.exchange.status == b'E';
        if std::mem::take(&mut self.exchange.is_skipping) && self.exchange.status == b'I' {
            // The guard's own BEGIN has failed, so nothing has run.
            (self.is_open, self.transaction.has_failed) = (false, true);
        }
        match self.is_open && self.exchange.status == b'I' {
            true => {
                Err(io::Error::other("it left the guard's transaction, and may have committed"))
            }
            false => Ok(()),
        }
    }

    /// Answers the client's Sync, which ends a transaction that it has not begun itself.
    async fn sync(&mut self) -> io::Result<()> {
        if self.exchange.is_unsynchronised && !self.transaction.is_explicit && !self.may_hold_cursor
        {
            // The end goes along with the statement, which saves waking the server again.
            self.exchange.ask(&Message::new(b'S', &[]), Shown::All, None);
            self.exchange.send_ahead(&Message::new(b'Q', &[ASK_AND_ROLL_BACK]));
            self.is_ending = true;
        }
        self.synchronise().await?;
        let ends = !self.transaction.is_explicit && self.transaction.end(true);
        self.exchange.answer(Message::new(b'Z', &[&[self.transaction.status()]]));
        self.settle().await?;
        if ends {
            // The client need not wait for that.
            self.exchange.flush_client().await?;
            self.roll_back().await?;
        }
        Ok(())
    }

    /// Waits for the end, since a pool may hand the next statement to another session.
    async fn roll_back(&mut self) -> io::Result<()> {
        self.exchange.own_value = None;
        if std::mem::take(&mut self.is_ending) {
            self.exchange.expect(b'Q', Shown::Nothing, None);
        } else if self.exchange.status == b'T' {
            self.exchange.ask(&Message::new(b'Q', &[ASK_AND_ROLL_BACK]), Shown::Nothing, None);
        }
        self.exchange.settle().await?;
        if self.exchange.status != b'I' {
            self.exchange.ask(&Message::new(b'Q', &[b"ROLLBACK\0"]), Shown::Nothing, None);
            self.exchange.settle().await?;
        }
        self.has_lost_unnamed = true;
        let has_written = self.exchange.own_value.is_some() && !self.has_asked_for_id;
        if let Some(statement) = self.last_run.take().filter(|_| has_written) {
            let reason = "its transaction wrote in spite of being read-only, and was rolled back";
            self.exchange.stopped(&statement, reason);
        }
        (self.is_open, self.has_asked_for_id, self.may_hold_cursor) = (false, false, false);
        self.parameters.clear();
        self.portals.retain(|_, statement| matches!(statement.purpose, Purpose::Control(_)));
        match self.exchange.status {
            b'I' => Ok(()),
            _ => Err(io::Error::other("it did not roll back")),
        }
    }
}

fn bind_unnamed(parameters: &[u8]) -> Message {
    Message::new(b'B', &[b"\0\0", parameters])
}

fn execute_unnamed() -> Message {
    Message::new(b'E', &[&[0; 5]])
}
