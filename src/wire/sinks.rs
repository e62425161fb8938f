//! What a test asks of its sinks, and what they have seen.

mod request;

use std::borrow::Cow;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use self::request::HttpRequest;
use crate::config::stubs::{Condition, HttpReply, HttpResponse, Output, Program, Rule, SmtpCode};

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

/// The test chooses it, so that declaring a rule needs no reply.
pub(crate) type RuleId = u64;

/// A call about one sink's rules, whose replies are of type `R`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RuleCall<R> {
    /// The rule is being built by this thread, or by one that is now calling the supervisor.
    Begin(RuleId, Option<i32>),
    /// It also stands for [`Self::Begin`], by this thread.
    Declare(RuleId, (i32, Rule<R>)),
    Narrow(RuleId, Condition),
    AddReply(RuleId, R),
    SetReply(RuleId, R),
    SetTimes(RuleId, Range<usize>),
    /// The rule's handle has been dropped.
    Finish(RuleId),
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

/// The result of one of the test's closures.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Matches(bool),
    Response(HttpResponse),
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
    Request(HttpRequest),
    Message(Box<ParsedMail>),
    Invocation(ProgramRun),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ParsedMail {
    pub sender: String,
    pub recipients: Vec<String>,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
    pub headers: Vec<(String, String)>,
    pub attachments: Vec<AttachedFile>,
    pub user: Option<String>,
    pub refused: Option<u16>,
    pub raw: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AttachedFile {
    pub name: String,
    pub content_type: String,
    pub content: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProgramRun {
    pub name: String,
    pub args: Vec<String>,
    pub stdin: Bytes,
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
