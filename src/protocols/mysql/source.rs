//! A session on a real database, which may only be read.
//!
//! Every statement runs inside a read-only XA transaction of the relay's. There the server refuses
//! writes, commits of any kind and changes of mode, from stored programs too, and only whoever knows
//! the transaction's name can end it. The client's own transactions only decide when it is renewed.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::Duration;

use mysql_common::constants::{Command, StatusFlags};

use super::handshake::{LONGEST_LOGIN, Login};
use super::link::{Broken, IN_READ_ONLY_TRANSACTION, Link, Outcome, Result, command};
use super::login::{Greeted, in_time, quit};
use super::packet::Refusal;
use super::routines::Routines;
use super::session::Policy;
use super::sql::Dialect;
use super::sql::reads::{self, Danger, Step, Verdict};

/// For the next transaction alone. Some drivers ask whether the session is read-only, and then
/// would not even send the write that the report must show.
const READ_ONLY: &str = "SET TRANSACTION READ ONLY";
/// Tells servers apart, where one address leads to several.
const SERVER_IDENTITY: &str = "hex(concat_ws(' ', @@hostname, @@port, @@server_id))";
/// In these, the second byte of a character can be a backslash or a backtick.
const AMBIGUOUS_CHARSETS: [&str; 5] = ["big5", "cp932", "gb18030", "gbk", "sjis"];

pub(super) struct Source {
    transaction: String,
    routines: Routines,
    /// Whether the relay's transaction may hold a snapshot or locks.
    is_used: bool,
    has_ambiguous_charset: bool,
    /// The statement by which another session ends this one.
    kill: String,
}

pub(super) struct Plan {
    /// As the client wrote it.
    text: Vec<u8>,
    /// Or else why it is stopped.
    step: std::result::Result<Step, String>,
}

impl Source {
    pub fn new() -> Self {
        Self {
            transaction: format!("'dry-test {:x}'", RandomState::new().hash_one(())),
            routines: Routines::default(),
            is_used: false,
            has_ambiguous_charset: false,
            kill: String::new(),
        }
    }

    async fn begin(&mut self, link: &mut Link<'_>) -> Result<()> {
        link.queue(READ_ONLY).await?;
        link.insist_on_query(format!("XA START {}", self.transaction)).await?;
        self.is_used = false;
        match link.status.contains(IN_READ_ONLY_TRANSACTION) {
            true => Ok(()),
            false => Err(Broken::Server(io::Error::other("it began no read-only transaction"))),
        }
    }

    /// Either step fails where the server has rolled back by itself.
    async fn end(&mut self, link: &mut Link<'_>) -> Result<()> {
        link.queue(&format!("XA END {}", self.transaction)).await?;
        link.queue(&format!("XA ROLLBACK {}", self.transaction)).await
    }

    async fn renew(&mut self, link: &mut Link<'_>) -> Result<()> {
        self.end(link).await?;
        self.begin(link).await
    }

    /// Passes on a command, and leaves the session inside a read-only transaction again.
    async fn forward(
        &mut self,
        link: &mut Link<'_>,
        plan: &Plan,
        command: &[u8],
    ) -> Result<Outcome> {
        let is_control =
            plan.step == Ok(Step::Control) && command[0] != Command::COM_STMT_PREPARE as u8;
        let had_autocommit = has_autocommit(link);
        if is_control {
            self.end(link).await?;
            link.insist_on_query(READ_ONLY).await?;
        }
        self.is_used = true;
        let outcome = link.forward(command).await?;
        match &outcome {
            Outcome::Failed(refusal) if is_attempt(refusal) => {
                link.record_stopped(&plan.text, &refusal.message)
            }
            Outcome::Prepared(_) => {}
            _ => link.route.let_through(link.connection),
        }
        if let Outcome::Failed(_) = outcome {
            // An error has no status, and a deadlock ends the transaction.
            link.insist(&[Command::COM_PING as u8]).await?;
        }
        let is_guarded = link.status.contains(IN_READ_ONLY_TRANSACTION);
        if has_autocommit(link) && !had_autocommit || !is_control && !is_guarded {
            link.shown_transaction = Some(false);
        }
        if is_control {
            if link.status.contains(StatusFlags::SERVER_STATUS_IN_TRANS) {
                link.queue("ROLLBACK AND NO CHAIN NO RELEASE").await?;
            }
            self.begin(link).await?;
        } else if link.shown_transaction == Some(false) {
            self.renew(link).await?;
        }
        Ok(outcome)
    }

    /// `text` must have no conditional comments.
    async fn judge(
        &mut self,
        link: &mut Link<'_>,
        text: &[u8],
    ) -> Result<std::result::Result<Step, String>> {
        let unclear = Ok(Err(Danger::Unclear.to_string()));
        let (mut text, mut is_inner) = (text.to_vec(), false);
        loop {
            let is_ambiguous = |pair: &[u8]| !pair[0].is_ascii() && matches!(pair[1], b'\\' | b'`');
            if self.has_ambiguous_charset && text.windows(2).any(is_ambiguous) {
                return unclear;
            }
            let tokens: Vec<_> = link.dialect.pieces(&text).collect();
            let verdict = Verdict::of(&tokens);
            let shows_definition =
                matches!(&tokens[..], [a, b, ..] if a.is("SHOW") && b.is("CREATE"));
            if !matches!(verdict, Verdict::Refuse(_))
                && !shows_definition
                && let Some(objection) =
                    self.routines.objection(link, reads::mentions(&tokens)).await?
            {
                return Ok(Err(objection));
            }
            return Ok(Ok(match verdict {
                Verdict::Refuse(danger) => return Ok(Err(danger.to_string())),
                Verdict::Take(step @ (Step::Read | Step::Setting)) => step,
                // The server would run it later, where the relay cannot stand in for it.
                _ if is_inner => return unclear,
                Verdict::Take(step) => step,
                Verdict::Dynamic(place) => {
                    let query = [b"SELECT CAST(", &text[place], b" AS BINARY) LIMIT 1"].concat();
                    let Ok(rows) = link.query(query).await? else { return unclear };
                    (text, is_inner) = (rows.concat().concat(), true);
                    link.dialect = self.dialect(link, &text).await?;
                    continue;
                }
            }));
        }
    }
}

fn has_autocommit(link: &Link<'_>) -> bool {
    link.status.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT)
}

/// Whether the server has refused more than a read.
fn is_attempt(refusal: &Refusal) -> bool {
    match refusal.code {
        // A write, or in a stored program a commit or a change of mode.
        1290 | 1399 | 1568 | 1792 | 1836 => true,
        // A routine that the audit's login may not run, though the code's own might.
        1370 => true,
        1142 | 1143 => {
            !["SELECT command", "SHOW"].iter().any(|read| refusal.message.starts_with(read))
        }
        _ => false,
    }
}

impl Policy for Source {
    type Plan = Plan;
    const PASSES_SEVERAL: bool = false;
    const PATIENCE: Duration = Duration::from_secs(1);

    async fn start(&mut self, link: &mut Link<'_>) -> Result<()> {
        link.shown_transaction = Some(false);
        self.begin(link).await?;
        let rows =
            link.insist_on_query(format!("SELECT connection_id(), {SERVER_IDENTITY}")).await?;
        if let [id, server] = &rows.concat()[..] {
            let (id, server) = (id.escape_ascii(), server.escape_ascii());
            self.kill = format!("KILL IF({SERVER_IDENTITY} = '{server}', {id}, 0)");
        }
        self.routines = Routines::list(link).await?;
        self.renew(link).await
    }

    /// Asks the server only where its settings can matter.
    async fn dialect(&mut self, link: &mut Link<'_>, message: &[u8]) -> Result<Dialect> {
        if !message.contains(&b'\\') && (message.is_ascii() || !message.contains(&b'`')) {
            return Ok(link.dialect);
        }
        let query =
            "SELECT CAST(concat(@@character_set_client, ' ', @@sql_mode) AS BINARY) LIMIT 1";
        let settings = link.insist_on_query(query).await?.concat().concat();
        let settings = String::from_utf8_lossy(&settings);
        self.has_ambiguous_charset = AMBIGUOUS_CHARSETS.iter().any(|it| settings.starts_with(it));
        Ok(link.dialect.with_sql_mode(&settings))
    }

    async fn plan(&mut self, link: &mut Link<'_>, text: &[u8]) -> Result<(Plan, Vec<u8>)> {
        let resolved = link.dialect.resolve(text).into_owned();
        let step = self.judge(link, &resolved).await?;
        Ok((Plan { text: text.to_vec(), step }, resolved))
    }

    async fn prepare(&mut self, link: &mut Link<'_>, plan: &Plan, text: &[u8]) -> Result<Outcome> {
        if let Ok(Step::Read | Step::Setting | Step::Control) = plan.step {
            return self.forward(link, plan, &command(Command::COM_STMT_PREPARE, text)).await;
        }
        // Programs prepare statements that a dry run never runs, so a harmless one stands in.
        let parameters = link.dialect.tokens(text).filter(|token| token.is("?")).count();
        let stand_in = format!("DO 0{}", ", ?".repeat(parameters));
        link.forward(&command(Command::COM_STMT_PREPARE, stand_in.as_bytes())).await
    }

    async fn run(&mut self, link: &mut Link<'_>, plan: &Plan, command: &[u8]) -> Result<Outcome> {
        match &plan.step {
            Err(reason) => {
                let usual = "Cannot execute statement in a READ ONLY transaction";
                link.stop(&plan.text, reason, Refusal::new(1792, b"25006", usual)).await
            }
            Ok(step @ (Step::Begin | Step::End)) => {
                if self.is_used {
                    self.renew(link).await?;
                }
                link.shown_transaction = Some(*step == Step::Begin);
                link.agree().await
            }
            Ok(Step::Idle) => link.agree().await,
            Ok(step) => {
                if *step == Step::Read && !has_autocommit(link) {
                    link.shown_transaction = Some(true);
                }
                self.forward(link, plan, command).await
            }
        }
    }

    /// A server goes on with a statement whose client has left, and holds its locks for as long.
    async fn abandon(&mut self, link: &mut Link<'_>) {
        let kill = async {
            let mut server =
                Greeted::at(link.route).await?.log_in(link.route.url(), &Login::plain()).await?;
            server.sequence = 0;
            server.send(&command(Command::COM_QUERY, self.kill.as_bytes())).await?;
            server.read(LONGEST_LOGIN).await?;
            quit(&mut server).await;
            Ok(())
        };
        if let Err(error) = in_time(kill).await {
            link.route.lost(link.connection, error);
        }
    }

    fn choose(&mut self, database: &[u8]) -> Vec<u8> {
        database.to_vec()
    }
}
