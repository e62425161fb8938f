//! The supervisor's side of stub programs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::context::Context;
use super::protocol::Protocol;
use super::rules::{Rulebook, Subject};
use super::smtp::MailSink;
use super::smtp::sendmail::Sendmail;
use crate::config::stubs::{Check, Output, Part, Program, Rule, SENDMAIL, Stubs};
use crate::lock;
use crate::model::{Action, Actor, Unmet};
use crate::wire::sinks::{Arrival, Input, LARGEST_BODY, ProgramRun, SinkReply};

/// It takes no connections, since a stub program calls the supervisor as a test does.
pub(super) struct CommandSink {
    context: Arc<Context>,
    /// Where `sendmail` delivers.
    mail: Arc<MailSink>,
    programs: Mutex<Programs>,
    pub rules: Rulebook<Output>,
}

#[derive(Default)]
struct Programs {
    declared: BTreeSet<String>,
    /// The runs that are still reading their input, by ticket.
    reading: BTreeMap<u64, Run>,
    tickets: u64,
}

struct Run {
    invocation: ProgramRun,
    by: Actor,
    sendmail: Option<Sendmail>,
    is_declared: bool,
}

impl Protocol for CommandSink {
    fn load(&self, stubs: &Stubs) {
        stubs.commands.iter().for_each(|(program, _)| self.declare(program));
        self.rules.load(stubs.commands.iter().map(|(_, rule)| rule));
    }

    fn finish(&self) -> Vec<Unmet> {
        self.rules.close()
    }
}

impl CommandSink {
    pub fn new(context: &Arc<Context>, mail: Arc<MailSink>) -> Arc<Self> {
        let rules = Rulebook::new(context);
        Arc::new(Self { context: context.clone(), mail, programs: Mutex::default(), rules })
    }

    pub fn declare(&self, program: &Program) {
        lock(&self.programs).declared.insert(program.name().into());
    }

    pub fn names(&self) -> Vec<String> {
        lock(&self.programs).declared.iter().cloned().collect()
    }

    pub fn program_started(&self, name: String, args: Vec<String>, by: &Actor) -> SinkReply {
        self.rules.wait_until_complete();
        let mut programs = lock(&self.programs);
        let is_declared = programs.declared.contains(&name);
        let sendmail = (name == SENDMAIL && !is_declared).then(|| Sendmail::parse(&args)).flatten();
        let any_rule = |test: fn(&Rule<Output>) -> bool| {
            self.rules.any(&|rule| is_for(rule, &name) && test(rule))
        };
        let input = match &sendmail {
            Some(sendmail) => sendmail.input(),
            None if any_rule(|rule| rule.conditions.iter().any(|c| c.part == Part::Input)) => {
                Input::All
            }
            None if any_rule(|rule| rule.replies.iter().any(|r| r.leaves_input)) => Input::Nothing,
            None => Input::Ready,
        };
        programs.tickets += 1;
        let ticket = programs.tickets;
        let invocation = ProgramRun { name, args, stdin: Bytes::new() };
        programs.reading.insert(ticket, Run { invocation, by: by.clone(), sendmail, is_declared });
        SinkReply::Read { ticket, input }
    }

    pub fn program_read(self: &Arc<Self>, ticket: u64, input: Bytes) -> SinkReply {
        let Some(mut run) = lock(&self.programs).reading.remove(&ticket) else {
            return SinkReply::Closed;
        };
        run.invocation.stdin = input;
        let (unjudged, by) = (self.action_of(&run.invocation), run.by.clone());
        let problem = if run.invocation.stdin.len() > LARGEST_BODY {
            format!("its input is over the limit of {} MB", LARGEST_BODY >> 20)
        } else {
            let sink = self.clone();
            match self.context.tasks.run(Box::pin(async move { sink.judge_run(run).await })) {
                Ok(output) => return SinkReply::Exit(output),
                Err(error) => error.to_string(),
            }
        };
        self.context.record(unjudged, by, false, Vec::new());
        SinkReply::Failed(problem)
    }

    /// A program that was killed while it read its input has still been run.
    pub fn record_unfinished(self: &Arc<Self>) {
        let tickets: Vec<u64> = lock(&self.programs).reading.keys().copied().collect();
        for ticket in tickets {
            self.program_read(ticket, Bytes::new());
        }
    }

    async fn judge_run(&self, run: Run) -> Output {
        let Run { invocation, by, sendmail, is_declared } = run;
        if let Some(sendmail) = sendmail {
            return sendmail.send(&self.mail, invocation.stdin, &by).await;
        }
        let ruling = self.rules.judge(&invocation).await;
        let takes_any_call = is_declared && !self.rules.any(&|r| is_for(r, &invocation.name));
        let parts = invocation.args.iter().map(String::as_bytes).chain([&invocation.stdin[..]]);
        let decoys = self.context.decoys.found_in_any(parts);
        let is_permitted = ruling.rule.is_some() || takes_any_call;
        let action = self.action_of(&invocation);
        self.context.record_with(action, by, is_permitted, decoys, &invocation.stdin);
        self.rules.history.add(Arrival::Invocation(invocation), ruling.rule);
        ruling.reply.unwrap_or_default()
    }

    fn action_of(&self, invocation: &ProgramRun) -> Action {
        let args = invocation.args.iter().map(|arg| self.context.clip(arg)).collect();
        Action::Command { name: invocation.name.clone(), args }
    }
}

fn is_for(rule: &Rule<Output>, program: &str) -> bool {
    matches!(&rule.conditions[..], [first, ..] if matches!(&first.check, Check::Equals(name) if name == program))
}

impl Subject for ProgramRun {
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
