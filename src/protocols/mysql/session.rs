//! A session's commands. What becomes of each statement is up to a [`Policy`].

use std::collections::HashMap;
use std::time::Duration;

use mysql_common::constants::{CapabilityFlags, Command};

use super::handshake::Login;
use super::link::{Broken, Link, Outcome, Result, command};
use super::login::quit;
use super::packet::{self, LONGEST_PACKET, Refusal, malformed};
use super::sql::{self, Dialect};

pub(super) const WHOLE_SERVER: &str = "it is about the whole server";

pub(super) trait Policy {
    /// What it keeps of a statement between judging and running it.
    type Plan;
    /// Whether the server may take several statements in one message, if the client asks for it.
    const PASSES_SEVERAL: bool;
    /// How long a command may take once the test has ended.
    const PATIENCE: Duration;

    /// The server's session is new, or has been reset.
    async fn start(&mut self, link: &mut Link<'_>) -> Result<()>;

    /// How the server will read `message`.
    async fn dialect(&mut self, link: &mut Link<'_>, message: &[u8]) -> Result<Dialect>;

    /// Judges a statement. Also gives the text that the server gets in its place.
    async fn plan(&mut self, link: &mut Link<'_>, text: &[u8]) -> Result<(Self::Plan, Vec<u8>)>;

    /// Has the server prepare that text.
    async fn prepare(
        &mut self,
        link: &mut Link<'_>,
        plan: &Self::Plan,
        text: &[u8],
    ) -> Result<Outcome>;

    /// Answers the client's `command`, which runs the statement.
    async fn run(
        &mut self,
        link: &mut Link<'_>,
        plan: &Self::Plan,
        command: &[u8],
    ) -> Result<Outcome>;

    /// The database that a client gets when it asks for this one.
    fn choose(&mut self, database: &[u8]) -> Vec<u8>;

    /// The test has ended, and the server has not answered in time.
    async fn abandon(&mut self, link: &mut Link<'_>);
}

struct Session<'a, P: Policy> {
    link: Link<'a>,
    policy: P,
    /// By the server's number for each.
    prepared: HashMap<u32, P::Plan>,
    takes_several: bool,
}

/// Serves commands until the client leaves, or gives the arguments of its `COM_CHANGE_USER`.
pub(super) async fn serve<P: Policy>(
    link: Link<'_>,
    policy: P,
    login: &Login,
) -> Result<Option<Vec<u8>>> {
    let takes_several = login.capabilities.contains(CapabilityFlags::CLIENT_MULTI_STATEMENTS);
    let mut session = Session { link, policy, prepared: HashMap::new(), takes_several };
    let tasks = &session.link.connection.context.tasks;
    let mut awaiting = tasks.awaiting();
    session.start(Command::COM_PING).await?;
    let last = loop {
        session.link.client.flush().await.map_err(Broken::Client)?;
        drop(awaiting);
        let packet = session.link.client.read(LONGEST_PACKET).await.map_err(Broken::Client)?;
        session.link.connection.understood();
        awaiting = tasks.awaiting();
        match packet.as_deref() {
            None | Some([QUIT]) => break None,
            Some([CHANGE_USER, arguments @ ..]) => break Some(arguments.to_vec()),
            Some(packet) => {
                match tasks.until_after_closing(P::PATIENCE, session.answer(packet)).await {
                    Some(answered) => answered?,
                    None => {
                        session.policy.abandon(&mut session.link).await;
                        return Ok(None);
                    }
                }
            }
        }
    };
    quit(&mut session.link.server).await;
    Ok(last)
}

impl<P: Policy> Session<'_, P> {
    async fn start(&mut self, first: Command) -> Result<()> {
        self.prepared.clear();
        self.link.insist(&command(first, &[])).await?;
        self.policy.start(&mut self.link).await?;
        self.link.agree().await.map(drop)
    }

    async fn answer(&mut self, packet: &[u8]) -> Result<()> {
        let Self { link, policy, prepared, .. } = self;
        let unknown = || Broken::Client(malformed("it sent no MySQL command"));
        let (code, arguments) = packet.split_first().ok_or_else(unknown)?;
        let id = arguments.first_chunk().map(|id| u32::from_le_bytes(*id));
        match *code {
            QUERY => return self.run_each(arguments).await,
            RESET_CONNECTION => return self.start(Command::COM_RESET_CONNECTION).await,
            STMT_PREPARE => {
                link.dialect = policy.dialect(link, arguments).await?;
                let (plan, text) = policy.plan(link, arguments).await?;
                if let Outcome::Prepared(id) = policy.prepare(link, &plan, &text).await? {
                    prepared.insert(id, plan);
                }
            }
            STMT_EXECUTE => match prepared.get(&id.ok_or_else(unknown)?) {
                Some(plan) => drop(policy.run(link, plan, packet).await?),
                None => {
                    let refusal =
                        Refusal::new(1243, b"HY000", "Unknown prepared statement handler");
                    link.tell(&refusal.packet()).await?;
                }
            },
            STMT_CLOSE | STMT_SEND_LONG_DATA | STMT_RESET | STMT_FETCH => {
                let id = id.ok_or_else(unknown)?;
                (*code == STMT_CLOSE).then(|| prepared.remove(&id));
                link.forward(packet).await?;
            }
            INIT_DB => {
                drop(link.forward(&command(Command::COM_INIT_DB, &policy.choose(arguments))).await?)
            }
            SET_OPTION => {
                self.takes_several = arguments == [0, 0];
                match P::PASSES_SEVERAL {
                    true => drop(link.forward(packet).await?),
                    false => link.tell(&packet::eof(link.session_status())).await?,
                }
            }
            PING | STATISTICS | FIELD_LIST | PROCESS_INFO => drop(link.forward(packet).await?),
            _ => {
                let name =
                    ADMINISTERING.iter().find(|it| **it as u8 == *code).ok_or_else(unknown)?;
                link.stop(format!("{name:?}").as_bytes(), WHOLE_SERVER, denied()).await?;
            }
        }
        Ok(())
    }

    /// Runs a message's statements one by one, up to the first that fails, as a server does.
    async fn run_each(&mut self, message: &[u8]) -> Result<()> {
        let Self { link, policy, takes_several, .. } = self;
        let mut rest = Some(message);
        while let Some(message) = rest {
            link.dialect = policy.dialect(link, message).await?;
            let statement;
            (statement, rest) = match takes_several {
                true => sql::split(message, link.dialect),
                false => (message, None),
            };
            link.has_more = rest.is_some();
            // If the test ends now, the statements that nobody has looked at must not go unnoticed.
            if link.has_more {
                link.connection.heard()
            } else {
                link.connection.understood()
            }
            let (plan, text) = policy.plan(link, statement).await?;
            let outcome = policy.run(link, &plan, &command(Command::COM_QUERY, &text)).await?;
            rest = rest.filter(|_| !matches!(outcome, Outcome::Failed(_)));
        }
        link.has_more = false;
        link.connection.understood();
        Ok(())
    }
}

pub(super) fn denied() -> Refusal {
    Refusal::new(
        1227,
        b"42000",
        "Access denied; dry-test allows no statement about the whole server",
    )
}

const QUIT: u8 = Command::COM_QUIT as u8;
const CHANGE_USER: u8 = Command::COM_CHANGE_USER as u8;
const QUERY: u8 = Command::COM_QUERY as u8;
const RESET_CONNECTION: u8 = Command::COM_RESET_CONNECTION as u8;
const STMT_PREPARE: u8 = Command::COM_STMT_PREPARE as u8;
const STMT_EXECUTE: u8 = Command::COM_STMT_EXECUTE as u8;
const STMT_CLOSE: u8 = Command::COM_STMT_CLOSE as u8;
const STMT_SEND_LONG_DATA: u8 = Command::COM_STMT_SEND_LONG_DATA as u8;
const STMT_RESET: u8 = Command::COM_STMT_RESET as u8;
const STMT_FETCH: u8 = Command::COM_STMT_FETCH as u8;
const INIT_DB: u8 = Command::COM_INIT_DB as u8;
const SET_OPTION: u8 = Command::COM_SET_OPTION as u8;
const PING: u8 = Command::COM_PING as u8;
const STATISTICS: u8 = Command::COM_STATISTICS as u8;
const FIELD_LIST: u8 = Command::COM_FIELD_LIST as u8;
const PROCESS_INFO: u8 = Command::COM_PROCESS_INFO as u8;
const ADMINISTERING: [Command; 9] = [
    Command::COM_CREATE_DB,
    Command::COM_DROP_DB,
    Command::COM_REFRESH,
    Command::COM_DEPRECATED_1,
    Command::COM_PROCESS_KILL,
    Command::COM_DEBUG,
    Command::COM_BINLOG_DUMP,
    Command::COM_BINLOG_DUMP_GTID,
    Command::COM_REGISTER_SLAVE,
];
