//! Expectations and the record of the mail sink.

mod message;

use std::net::SocketAddr;
use std::time::Duration;

pub use self::message::{Attachment, Message};
use super::closures;
use super::rule::{Arrived, RuleHandle, address, caller, valid};
use crate::config::stubs::{Check, Condition, Part, Rule, SmtpCode, Times};
use crate::wire::sinks::{RuleCall, Selection, SinkCall};

/// The sink that every mail reaches, by SMTP to any host or through `sendmail`.
///
/// ```no_run
/// # let dry = dry_test::Dry::current();
/// # fn notify_customers() {}
/// dry.mail().expect().to("ann@customer.test").subject("Your plan *");
///
/// notify_customers();
///
/// assert!(dry.mail().messages()[0].text().contains("pro"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Mail(());

impl Mail {
    pub(crate) fn new() -> Self {
        Self(())
    }

    /// Requires a mail: once, once for each reply, or as [`MailRule::times`] says.
    #[track_caller]
    pub fn expect(&self) -> MailRule {
        MailRule(RuleHandle::new(SinkCall::Mail, Rule::mail(caller())))
    }

    /// Every mail that was accepted so far, expected or not, in order.
    #[track_caller]
    pub fn messages(&self) -> Vec<Message> {
        Message::list(Selection::Accepted)
    }

    /// Every attempt that an expectation refused. One refused at a recipient has no content.
    #[track_caller]
    pub fn refused(&self) -> Vec<Message> {
        Message::list(Selection::Refused)
    }

    /// Every accepted mail, once there are `count`. It panics if that takes longer than `limit`.
    #[track_caller]
    pub fn wait_for(&self, count: usize, limit: Duration) -> Vec<Message> {
        Message::wait_for(Selection::Accepted, count, limit)
    }

    /// The sink's own address, for a client that is told where to go.
    #[track_caller]
    pub fn addr(&self) -> SocketAddr {
        address(SinkCall::MailAddress)
    }
}

/// An expected mail. It comes into force when its chain of calls ends, and can be changed later.
///
/// In a pattern, `*` stands for any text. Addresses are the envelope's, and match in any case.
///
/// ```no_run
/// # let dry = dry_test::Dry::current();
/// dry.mail().expect().only_to(["*@acme.test"]).attachment("*.pdf").times(1..);
/// dry.mail().expect().to("gone@customer.test").reply(550);
/// ```
#[derive(Debug)]
pub struct MailRule(RuleHandle<SmtpCode>);

impl MailRule {
    /// Matches only if the sender is like `pattern`. The null sender is `""`.
    pub fn from(self, pattern: &str) -> Self {
        self.narrow(Condition::like(Part::Sender, pattern))
    }

    /// Matches only if some recipient, be it To, Cc or Bcc, is like `pattern`.
    pub fn to(self, pattern: &str) -> Self {
        self.narrow(Condition::like(Part::Recipient, pattern))
    }

    /// Matches only if every recipient is like one of `patterns`.
    pub fn only_to(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.narrow(Condition::only_to(&patterns.into_iter().map(Into::into).collect::<Vec<_>>()))
    }

    /// Matches only if the decoded subject is like `pattern`.
    pub fn subject(self, pattern: &str) -> Self {
        self.narrow(Condition::like(Part::Subject, pattern))
    }

    /// Matches only if a header of this name is like `pattern`.
    #[track_caller]
    pub fn header(self, name: &str, pattern: &str) -> Self {
        self.narrow(valid(Condition::header(name, pattern)))
    }

    /// Matches only if [`Message::text`] holds this text.
    pub fn text_contains(self, text: &str) -> Self {
        self.narrow(Condition::new(Part::Text, Check::Contains(text.into())))
    }

    /// Matches only if [`Message::html`] holds this text.
    pub fn html_contains(self, text: &str) -> Self {
        self.narrow(Condition::new(Part::Html, Check::Contains(text.into())))
    }

    /// Matches only if an attachment's file name is like `pattern`.
    pub fn attachment(self, pattern: &str) -> Self {
        self.narrow(Condition::like(Part::Attachment, pattern))
    }

    /// Matches only if `accepts` returns true. It runs on another thread, and a panic fails the test.
    #[track_caller]
    pub fn matching(self, accepts: impl Fn(&Message) -> bool + Send + Sync + 'static) -> Self {
        self.narrow(closures::condition(accepts))
    }

    /// Sets how often it must be matched: `3`, `1..=3`, `1..`, or `0` to forbid it.
    #[track_caller]
    pub fn times(self, times: impl Into<Times>) -> Self {
        self.0.set_times(times.into());
        self
    }

    /// Adds a reply: 250 accepts, and 400 to 599 refuse. They are given in turn; the last repeats.
    ///
    /// A rule with one [`Self::to`], and at most [`Self::from`] besides, refuses only that
    /// recipient. Any other refuses the whole mail, once it has been sent.
    #[track_caller]
    pub fn reply(self, code: u16) -> Self {
        self.0.change(RuleCall::AddReply, valid(code.try_into()));
        self
    }

    /// The mails that it has accepted or refused, in order.
    #[track_caller]
    pub fn messages(&self) -> Vec<Message> {
        Message::list(self.0.selection())
    }

    /// Its mails, once there are `count`. It panics if that takes longer than `limit`.
    #[track_caller]
    pub fn wait_for(&self, count: usize, limit: Duration) -> Vec<Message> {
        Message::wait_for(self.0.selection(), count, limit)
    }

    fn narrow(self, condition: Condition) -> Self {
        self.0.change(RuleCall::Narrow, condition);
        self
    }
}
