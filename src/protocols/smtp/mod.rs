//! The mail sink: what becomes of a mail, whether SMTP or `sendmail` brought it.

mod login;
mod parse;
pub(super) mod sendmail;
mod session;
mod verb;

use std::borrow::Cow;
use std::sync::Arc;

use super::connection::Connection;
use super::context::Context;
use super::endpoint::Endpoint;
use super::protocol::Protocol;
use super::rules::{Rulebook, Subject};
use super::socket::Socket;
use super::tasks::Task;
use crate::config::stubs::{Check, Part, Rule, SmtpCode, Stubs};
use crate::model::{Action, Actor, Nearest, Unmet};
use crate::wire::sinks::{Arrival, ParsedMail, RuleId, header_values};

pub(crate) const MAIL_PORTS: [u16; 5] = [25, 465, 587, 1025, 2525];
/// The most recipients that one mail may have.
const MOST_RECIPIENTS: usize = 10_000;

/// Who sent a mail.
struct Origin<'a> {
    by: &'a Actor,
    /// Found outside the mail itself, as in a login.
    decoys: Vec<String>,
}

pub(super) struct MailSink {
    context: Arc<Context>,
    pub rules: Rulebook<SmtpCode>,
}

impl Protocol for MailSink {
    fn takes(&self, dialled: &Endpoint) -> bool {
        self.takes_port(dialled.port)
    }

    fn has_implicit_tls(&self, dialled: &Endpoint) -> bool {
        dialled.port == 465
    }

    fn serve(self: Arc<Self>, socket: Socket, connection: Arc<Connection>) -> Task {
        Box::pin(async move { session::serve(&self, socket, &connection).await })
    }

    fn claims_local_port(&self, port: u16) -> bool {
        self.takes_port(port)
    }

    fn is_pooled_at(&self, port: u16) -> bool {
        self.takes_port(port)
    }

    fn expects(&self, endpoint: &Endpoint) -> bool {
        self.takes_port(endpoint.port) && self.rules.any(&|rule| rule.wanted().most() > 0)
    }

    fn no_message_problem(&self) -> Option<&'static str> {
        Some("it greeted the mail server and sent no mail")
    }

    fn load(&self, stubs: &Stubs) {
        self.rules.load(&stubs.mail);
    }

    fn finish(&self) -> Vec<Unmet> {
        self.rules.close()
    }
}

impl MailSink {
    pub const NAME: &str = "the mail sink";

    fn takes_port(&self, port: u16) -> bool {
        MAIL_PORTS.contains(&port) || self.context.sink_on_port(port).as_deref() == Some(Self::NAME)
    }

    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), rules: Rulebook::new(context) })
    }

    /// Records a whole mail, and gives the code that refuses it, if a rule does.
    async fn deliver(&self, mut message: ParsedMail, origin: Origin<'_>) -> Option<u16> {
        let ruling = self.rules.judge(&message).await;
        let refused = ruling.reply.and_then(SmtpCode::refusal);
        message.refused = refused;
        self.record_mail(message, origin, ruling.rule, ruling.nearest);
        refused
    }

    /// Refuses and records an envelope of one recipient, if a rule refuses it whatever the content.
    fn refuse_recipient(&self, mut envelope: ParsedMail, origin: Origin<'_>) -> Option<u16> {
        let (rule, code) = self.rules.take_if(&envelope, &|rule, code| {
            code.refusal().is_some() && is_about_one_recipient(rule)
        })?;
        envelope.refused = code.refusal();
        self.record_mail(envelope, origin, Some(rule), None);
        code.refusal()
    }

    fn record_mail(
        &self,
        message: ParsedMail,
        origin: Origin,
        rule: Option<RuleId>,
        nearest: Option<Nearest>,
    ) {
        let texts = [&message.sender, &message.text].into_iter().chain(&message.html);
        let texts = texts.chain(&message.recipients).chain(message.headers.iter().map(|(_, v)| v));
        let files = message.attachments.iter().map(|file| &file.content[..]);
        let parts = texts.map(String::as_bytes).chain(files).chain([&message.raw[..]]);
        let decoys = [origin.decoys, self.context.decoys.found_in_any(parts)].concat();
        let action = Action::Mail {
            from: message.sender.clone(),
            to: message.recipients.clone(),
            subject: self.context.clip(&message.subject),
            refused: message.refused,
            nearest,
        };
        let text = message.text.as_bytes();
        self.context.record_with(action, origin.by.clone(), rule.is_some(), decoys, text);
        self.rules.history.add(Arrival::Message(Box::new(message)), rule);
    }
}

fn is_about_one_recipient(rule: &Rule<SmtpCode>) -> bool {
    let mut rest = rule.conditions.iter().filter(|condition| condition.part != Part::Sender);
    match (rest.next(), rest.next()) {
        (Some(only), None) => only.part == Part::Recipient && matches!(only.check, Check::Like(_)),
        _ => false,
    }
}

impl Subject for ParsedMail {
    fn only_value(&self, part: &Part) -> Option<&str> {
        match part {
            Part::Subject => Some(&self.subject),
            Part::Text => Some(&self.text),
            Part::Recipient => match &self.recipients[..] {
                [only] if only.bytes().all(|b| b.is_ascii() && !b.is_ascii_uppercase()) => {
                    Some(only)
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn values(&self, part: &Part) -> Vec<Cow<'_, str>> {
        match part {
            Part::Sender => vec![self.sender.to_lowercase().into()],
            Part::Recipient => self.recipients.iter().map(|to| to.to_lowercase().into()).collect(),
            Part::Html => self.html.iter().map(Cow::from).collect(),
            Part::Header(name) => {
                header_values(&self.headers, name).into_iter().map(Cow::from).collect()
            }
            Part::Attachment => self.attachments.iter().map(|file| Cow::from(&file.name)).collect(),
            _ => Vec::new(),
        }
    }

    fn arrival(&self) -> Arrival {
        Arrival::Message(Box::new(self.clone()))
    }
}
