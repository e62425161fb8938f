//! What a test asks of its sinks, and what they have seen.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::config::stubs::{
    Condition, HttpReply, Output, Program, Response, Rule, SmtpCode, Times,
};

/// The largest request body, mail or input that the sinks take.
pub(crate) const LARGEST_BODY: usize = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SinkCall {
    Http(RuleCall<HttpReply>),
    Mail(RuleCall<SmtpCode>),
    Command(RuleCall<Output>),
    HttpAddress,
    MailAddress,
    DeclareProgram(Program),
    /// A stub program has started. It counts from here, even if it is killed while it reads.
    ProgramStarted {
        name: String,
        args: Vec<String>,
    },
    ProgramRead {
        ticket: u64,
        input: Bytes,
    },
    /// Waits until a sink needs one of the test's closures.
    NextQuestion,
    Answer {
        ticket: u64,
        answer: Answer,
    },
}

impl SinkCall {
    /// The program that must be on `PATH` once this call returns.
    pub fn declares_command(&self) -> Option<&str> {
        match self {
            Self::DeclareProgram(program) => Some(program.name()),
            _ => None,
        }
    }
}

/// Chosen by whoever declares the rule, who so needs no answer.
pub(crate) type RuleId = u64;

/// A call about one sink's rules, whose replies are of type `R`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RuleCall<R> {
    Declare(RuleId, Rule<R>),
    Narrow(RuleId, Condition),
    AddReply(RuleId, R),
    SetReply(RuleId, R),
    SetTimes(RuleId, Times),
    /// Gives what has arrived, once there are `count` or `limit` has passed.
    Seen {
        among: Selection,
        count: usize,
        limit: Duration,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Selection {
    /// All that was not refused.
    Accepted,
    Refused,
    TakenBy(RuleId),
    Program(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SinkReply {
    Done,
    Address(SocketAddr),
    Seen(Vec<Arrival>),
    Read {
        ticket: u64,
        input: Input,
    },
    Exit(Output),
    Question {
        ticket: u64,
        closure: usize,
        about: Arrival,
    },
    /// The test is over.
    Closed,
    Failed(String),
}

/// What one of the test's closures made of a question.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Matches(bool),
    Response(Response),
    Panicked { message: String, declared_at: String },
}

/// How much of its standard input a stub program reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Input {
    Nothing,
    /// Whatever comes without a pause, since an inherited input may never close.
    Ready,
    /// Up to a line that holds only a dot, as `sendmail` does.
    UpToDot,
    All,
}

/// Whatever reached a sink.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Arrival {
    Request(Request),
    Message(Box<Message>),
    Invocation(Invocation),
}

/// An HTTP request that reached the sink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) version: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Bytes,
}

/// A mail that reached the sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub(crate) sender: String,
    pub(crate) recipients: Vec<String>,
    pub(crate) to: Vec<String>,
    pub(crate) cc: Vec<String>,
    pub(crate) subject: String,
    pub(crate) text: String,
    pub(crate) html: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) user: Option<String>,
    pub(crate) refused: Option<u16>,
    pub(crate) raw: Bytes,
}

/// A file attached to a [`Message`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub(crate) name: String,
    pub(crate) content_type: String,
    pub(crate) content: Bytes,
}

/// One run of a stub program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    pub(crate) name: String,
    pub(crate) args: Vec<String>,
    pub(crate) stdin: Bytes,
}

/// The values of every header called `name`, in order.
pub(crate) fn header_values<'a>(headers: &'a [(String, String)], name: &str) -> Vec<&'a str> {
    let named = headers.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name));
    named.map(|(_, value)| value.as_str()).collect()
}

/// The values of every field called `name` in a query or form, in order.
pub(crate) fn field_values<'a>(encoded: &'a [u8], name: &str) -> Vec<Cow<'a, str>> {
    form_urlencoded::parse(encoded).filter(|(other, _)| other == name).map(|(_, v)| v).collect()
}

impl Request {
    pub(crate) fn query_string(&self) -> &str {
        self.url.split_once('?').map_or("", |(_, query)| query)
    }
}
