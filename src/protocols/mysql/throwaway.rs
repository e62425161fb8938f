//! A session on a test's own copy. Triggers log the rows that it writes; this tells them which
//! statement is running, and notes what they cannot see.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Duration;

use mysql_common::constants::{Command, StatusFlags};

use super::link::{Link, Outcome, Result, command};
use super::packet::Refusal;
use super::session::{Policy, WHOLE_SERVER, denied};
use super::sql::{Change, Dialect, Renamer, Words};
use crate::model::audit::Edit;
use crate::model::{Subject, Writer};
use crate::protocols::connection::Connection;
use crate::protocols::database::{LAST_ANSWER_LIMIT, ServerCopy};

/// Holds the running statement's number in the journal.
pub(crate) const STATEMENT_VARIABLE: &str = "@dry_test_statement";
/// The errors by which a server says that the login lacks a privilege.
const DENIALS: [u16; 8] = [1044, 1045, 1095, 1142, 1143, 1227, 1370, 1410];
/// Setting a variable would change what these give.
const ABOUT_LAST_STATEMENT: &str = "ROW_COUNT warning_count error_count";

pub(super) struct Throwaway<'a> {
    copy: &'a ServerCopy,
    pub renamer: Renamer,
    temporary_tables: HashSet<String>,
    /// What [`STATEMENT_VARIABLE`] holds.
    announced: Option<u64>,
}

pub(super) struct Plan {
    /// As the client wrote it.
    text: String,
    change: Change,
    is_announced: bool,
}

impl<'a> Throwaway<'a> {
    pub fn new(copy: &'a ServerCopy, name: &str, session: u32, connection: &Connection) -> Self {
        copy.journal.open_session(session.into(), connection.by.clone());
        let renamer = Renamer::new(copy.login.database.as_deref().unwrap_or_default(), name);
        Self { copy, renamer, temporary_tables: HashSet::new(), announced: None }
    }

    /// Notes a statement that has succeeded.
    async fn note(&mut self, plan: &Plan, has_warnings: bool, writer: Writer) {
        let subject = match &plan.change {
            Change::Definition { name, is_temporary, drops, .. }
                if *is_temporary || self.temporary_tables.contains(name) =>
            {
                match drops {
                    true => self.temporary_tables.remove(name),
                    false => self.temporary_tables.insert(name.clone()),
                };
                return;
            }
            Change::Definition { name, is_conditional, .. } => {
                if let Some(watch) = self.copy.listen.clone() {
                    // Now, before a transaction can hold the new table open.
                    let name = name.clone();
                    let _ = tokio::task::spawn_blocking(move || watch(&name)).await;
                }
                if *is_conditional && has_warnings {
                    return;
                }
                Subject::Definition(name.clone())
            }
            Change::Truncation(name) if !self.temporary_tables.contains(name) => {
                Subject::Table(name.clone(), Some(Edit::Removed))
            }
            _ => return,
        };
        self.copy.journal.note(subject, &plan.text, writer);
    }
}

/// The copy's login has every privilege on the copy, so what it is denied lies beyond that.
fn record_denial(link: &Link<'_>, plan: &Plan, outcome: &Outcome) {
    if let Outcome::Failed(Refusal { code, .. }) = outcome
        && DENIALS.contains(code)
        && plan.change != Change::Read
    {
        link.record_stopped(plan.text.as_bytes(), WHOLE_SERVER);
    }
}

impl Policy for Throwaway<'_> {
    type Plan = Plan;
    const PASSES_SEVERAL: bool = true;
    const PATIENCE: Duration = LAST_ANSWER_LIMIT;

    async fn start(&mut self, _: &mut Link<'_>) -> Result<()> {
        self.temporary_tables.clear();
        self.announced = None;
        Ok(())
    }

    async fn dialect(&mut self, link: &mut Link<'_>, _: &[u8]) -> Result<Dialect> {
        let has_escapes = !link.status.contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES);
        Ok(Dialect { has_escapes, ..link.dialect })
    }

    async fn plan(&mut self, link: &mut Link<'_>, text: &[u8]) -> Result<(Plan, Vec<u8>)> {
        let renamed = self.renamer.rename(text, link.dialect);
        let change = match Change::of(text, link.dialect) {
            Change::Database { .. } | Change::Administration if self.copy.is_being_set_up => {
                Change::Administration
            }
            // `IF NOT EXISTS`, with a name that means the copy.
            Change::Database { drops: false } if matches!(renamed, Cow::Owned(_)) => Change::Other,
            Change::Database { .. } | Change::Administration => Change::WholeServer,
            change => change,
        };
        let mut head = link.dialect.tokens(text).take(40).peekable();
        let is_announced = !head.peek().is_some_and(|verb| verb.among("SHOW GET COMMIT ROLLBACK"))
            && !head.any(|token| token.among(ABOUT_LAST_STATEMENT));
        let text = link.connection.context.clip(&String::from_utf8_lossy(text));
        Ok((Plan { text, change, is_announced }, renamed.into_owned()))
    }

    async fn prepare(&mut self, link: &mut Link<'_>, plan: &Plan, text: &[u8]) -> Result<Outcome> {
        let outcome = link.forward(&command(Command::COM_STMT_PREPARE, text)).await?;
        record_denial(link, plan, &outcome);
        Ok(outcome)
    }

    async fn run(&mut self, link: &mut Link<'_>, plan: &Plan, command: &[u8]) -> Result<Outcome> {
        if plan.change == Change::WholeServer {
            return link.stop(plan.text.as_bytes(), WHOLE_SERVER, denied()).await;
        } else if plan.change == Change::Administration {
            // The template is there already, and every login is welcome.
            return link.agree().await;
        }
        let writer = Writer::now(link.connection.by.clone());
        if plan.is_announced {
            let number = self.copy.journal.announced.number(&plan.text, &writer.by);
            if self.announced.replace(number) != Some(number) {
                link.queue(&format!("SET {STATEMENT_VARIABLE} = {number}")).await?;
            }
        }
        let outcome = link.forward(command).await?;
        record_denial(link, plan, &outcome);
        if let Outcome::Done { has_warnings } = outcome {
            self.note(plan, has_warnings, writer).await;
        }
        Ok(outcome)
    }

    async fn abandon(&mut self, link: &mut Link<'_>) {
        link.connection.report("a statement was still running long after the test had ended");
    }

    fn choose(&mut self, database: &[u8]) -> Vec<u8> {
        self.renamer.choose(&String::from_utf8_lossy(database)).into_bytes()
    }
}
