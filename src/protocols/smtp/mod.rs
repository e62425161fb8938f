//! The mail sink: what becomes of a mail, whether SMTP or `sendmail` brought it.

mod login;
mod parse;
pub(super) mod sendmail;
mod session;
mod verb;

use std::borrow::Cow;

pub(super) use self::session::serve;
use super::Sinks;
use super::matching::Subject;
use crate::config::stubs::{Check, Part, Rule, SmtpCode};
use crate::model::{Action, Actor, Nearest};
use crate::wire::sinks::{Arrival, Message, RuleId, header_values};

/// The most recipients that one mail may have.
const MOST_RECIPIENTS: usize = 10_000;

/// Who sent a mail.
struct Origin<'a> {
    by: &'a Actor,
    /// Found outside the mail itself, as in a login.
    decoys: Vec<String>,
}

impl Sinks {
    /// Records a whole mail, and gives the code that refuses it, if a rule does.
    async fn deliver(&self, mut message: Message, origin: Origin<'_>) -> Option<u16> {
        let ruling = self.rules().mail.judge(self, &message).await;
        let refused = ruling.reply.and_then(SmtpCode::refusal);
        message.refused = refused;
        self.record_mail(message, origin, ruling.rule, ruling.nearest);
        refused
    }

    /// Refuses and records an envelope of one recipient, if a rule needs no more to refuse it.
    fn refuse_recipient(&self, mut envelope: Message, origin: Origin<'_>) -> Option<u16> {
        let (rule, code) = self.rules().mail.take_if(&envelope, &|rule, code| {
            code.refusal().is_some() && is_about_one_recipient(rule)
        })?;
        envelope.refused = code.refusal();
        self.record_mail(envelope, origin, Some(rule), None);
        code.refusal()
    }

    fn record_mail(
        &self,
        message: Message,
        origin: Origin,
        rule: Option<RuleId>,
        nearest: Option<Nearest>,
    ) {
        let texts = [&message.sender, &message.text].into_iter().chain(&message.html);
        let texts = texts.chain(&message.recipients).chain(message.headers.iter().map(|(_, v)| v));
        let files = message.attachments.iter().map(|file| &file.content[..]);
        let parts = texts.map(String::as_bytes).chain(files).chain([&message.raw[..]]);
        let decoys = [origin.decoys, self.decoys.found_in_any(parts)].concat();
        let action = Action::Mail {
            from: message.sender.clone(),
            to: message.recipients.clone(),
            subject: self.clip(&message.subject),
            refused: message.refused,
            nearest,
        };
        self.record(action, origin.by.clone(), rule.is_some(), decoys);
        self.rules().mail.history.add(Arrival::Message(Box::new(message)), rule);
    }
}

fn is_about_one_recipient(rule: &Rule<SmtpCode>) -> bool {
    let mut rest = rule.conditions.iter().filter(|condition| condition.part != Part::Sender);
    match (rest.next(), rest.next()) {
        (Some(only), None) => only.part == Part::Recipient && matches!(only.check, Check::Like(_)),
        _ => false,
    }
}

impl Subject for Message {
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
