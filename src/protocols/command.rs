//! The supervisor's side of stub programs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use bytes::Bytes;

use super::matching::Subject;
use super::smtp::sendmail::Sendmail;
use super::{Sinks, lock};
use crate::config::stubs::{Check, Output, Part, Program, Rule, SENDMAIL};
use crate::model::{Action, Actor};
use crate::wire::sinks::{Arrival, Input, Invocation, LARGEST_BODY, SinkReply};

#[derive(Default)]
pub(super) struct Programs(Mutex<Table>);

#[derive(Default)]
struct Table {
    declared: BTreeSet<String>,
    /// The runs that are still reading their input, by ticket.
    reading: BTreeMap<u64, Run>,
    tickets: u64,
}

struct Run {
    invocation: Invocation,
    by: Actor,
    sendmail: Option<Sendmail>,
    is_declared: bool,
}

impl Programs {
    pub fn declare(&self, program: &Program) {
        lock(&self.0).declared.insert(program.name().into());
    }

    pub fn names(&self) -> Vec<String> {
        lock(&self.0).declared.iter().cloned().collect()
    }
}

impl Sinks {
    pub(super) fn program_started(&self, name: String, args: Vec<String>, by: &Actor) -> SinkReply {
        let mut table = lock(&self.programs.0);
        let is_declared = table.declared.contains(&name);
        let sendmail = (name == SENDMAIL && !is_declared).then(|| Sendmail::parse(&args)).flatten();
        let any_rule = |test: fn(&Rule<Output>) -> bool| {
            self.rules().commands.any(&|rule| is_for(rule, &name) && test(rule))
        };
        let input = match &sendmail {
            Some(sendmail) => sendmail.input(),
            None if any_rule(|rule| rule.conditions.iter().any(|c| c.part == Part::Input)) => {
                Input::All
            }
            None if any_rule(|rule| rule.replies.iter().any(|r| r.leaves_input)) => Input::Nothing,
            None => Input::Ready,
        };
        table.tickets += 1;
        let ticket = table.tickets;
        let invocation = Invocation { name, args, stdin: Bytes::new() };
        table.reading.insert(ticket, Run { invocation, by: by.clone(), sendmail, is_declared });
        SinkReply::Read { ticket, input }
    }

    pub(super) fn program_read(&self, ticket: u64, input: Bytes) -> SinkReply {
        let Some(mut run) = lock(&self.programs.0).reading.remove(&ticket) else {
            return SinkReply::Closed;
        };
        run.invocation.stdin = input;
        let (unjudged, by) = (self.action_of(&run.invocation), run.by.clone());
        let outcome = if run.invocation.stdin.len() > LARGEST_BODY {
            Err(format!("its input is over the limit of {} MB", LARGEST_BODY >> 20))
        } else {
            let sinks = self.clone();
            let judged = self.tasks.run(Box::pin(async move { sinks.judge_run(run).await }));
            judged.map_err(|error| error.to_string())
        };
        outcome.map(SinkReply::Exit).unwrap_or_else(|problem| {
            self.record(unjudged, by, false, Vec::new());
            SinkReply::Failed(problem)
        })
    }

    /// Records the programs that were killed while they read.
    pub(super) fn record_unfinished_programs(&self) {
        let tickets: Vec<u64> = lock(&self.programs.0).reading.keys().copied().collect();
        for ticket in tickets {
            self.program_read(ticket, Bytes::new());
        }
    }

    async fn judge_run(&self, run: Run) -> Output {
        let Run { invocation, by, sendmail, is_declared } = run;
        if let Some(sendmail) = sendmail {
            return sendmail.send(self, invocation.stdin, &by).await;
        }
        let ruling = self.rules().commands.judge(self, &invocation).await;
        let takes_any_call =
            is_declared && !self.rules().commands.any(&|r| is_for(r, &invocation.name));
        let parts = invocation.args.iter().map(String::as_bytes).chain([&invocation.stdin[..]]);
        let decoys = self.decoys.found_in_any(parts);
        self.record(
            self.action_of(&invocation),
            by,
            ruling.rule.is_some() || takes_any_call,
            decoys,
        );
        self.rules().commands.history.add(Arrival::Invocation(invocation), ruling.rule);
        ruling.reply.unwrap_or_default()
    }

    fn action_of(&self, invocation: &Invocation) -> Action {
        let args = invocation.args.iter().map(|arg| self.clip(arg)).collect();
        Action::Command { name: invocation.name.clone(), args }
    }
}

fn is_for(rule: &Rule<Output>, program: &str) -> bool {
    matches!(&rule.conditions[..], [first, ..] if matches!(&first.check, Check::Equals(name) if name == program))
}

impl Subject for Invocation {
    fn values(&self, part: &Part) -> Vec<Cow<'_, str>> {
        match part {
            Part::Program => vec![Cow::from(&self.name)],
            Part::Arguments => self.args.iter().map(Cow::from).collect(),
            Part::Input => vec![String::from_utf8_lossy(&self.stdin)],
            _ => Vec::new(),
        }
    }

    fn arrival(&self) -> Arrival {
        Arrival::Invocation(self.clone())
    }
}
