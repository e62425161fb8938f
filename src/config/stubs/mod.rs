//! Stubs and expectations as plain data, whether a test or a file declares them.

mod cache;
mod condition;
mod error;
mod file;
mod pattern;
mod protobuf;
mod reply;
mod times;

use std::ops::Range;

pub(crate) use cache::StubsFiles;
pub(crate) use condition::{Check, Condition, Json, Part, are_among, like};
pub(crate) use error::RuleError;
pub(crate) use file::StubsError;
pub(crate) use reply::{GRPC_STATUS, HttpReply, HttpResponse, Message, Output, SmtpCode, Step};
use serde::{Deserialize, Serialize};
pub use times::Times;

const ANY_COUNT: Range<usize> = 0..usize::MAX;
/// The program name that leads to the mail sink.
pub(crate) const SENDMAIL: &str = "sendmail";
/// The method of a message that is sent over a WebSocket.
pub(crate) const SEND: &str = "SEND";
/// The [`Part::Intent`] of every call that does not say that it writes.
pub(crate) const READ: &str = "a read";

/// Whether a request with this method is meant to change nothing.
pub(crate) fn is_reading_method(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

/// Rules for every sink.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stubs {
    pub http: Vec<Rule<HttpReply>>,
    pub mail: Vec<Rule<SmtpCode>>,
    pub commands: Vec<(Program, Rule<Output>)>,
    /// Some were recorded, so they stand in for the job's `fetch` grants.
    pub has_recording: bool,
}

impl Stubs {
    pub fn extend(&mut self, more: Self) {
        self.http.extend(more.http);
        self.mail.extend(more.mail);
        self.commands.extend(more.commands);
        self.has_recording |= more.has_recording;
    }
}

/// One stub or expectation, whose replies are of type `R`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rule<R> {
    /// How reports name it.
    pub title: String,
    /// As `file:line`.
    pub declared_at: String,
    pub conditions: Vec<Condition>,
    /// Given in turn. The last one repeats.
    pub replies: Vec<R>,
    /// How often it may match. By default, once for each reply.
    pub times: Option<Range<usize>>,
    /// It declares what it matches to be a read.
    pub is_stub: bool,
}

impl<R> Rule<R> {
    fn new(title: &str, declared_at: String, times: Option<Range<usize>>) -> Self {
        let title = title.into();
        Self {
            title,
            declared_at,
            conditions: Vec::new(),
            replies: Vec::new(),
            times,
            is_stub: false,
        }
    }

    pub fn wanted(&self) -> Times {
        self.times.clone().map_or_else(|| self.replies.len().max(1).into(), Times::from)
    }

    /// Adds a condition, and names it in the title.
    pub fn narrow(&mut self, condition: Condition) {
        self.title = format!("{} {condition}", self.title);
        if condition.part == Part::Operation {
            // Whoever names the operation knows better than its kind or its first word.
            self.conditions.retain(|other| other.part != Part::Intent);
        }
        self.conditions.push(condition);
    }
}

impl Rule<HttpReply> {
    /// A request that may be made or not, and so must be one that changes nothing.
    pub fn stub(pattern: &str, declared_at: String) -> Result<Self, RuleError> {
        let mut rule = Self::expectation(pattern, declared_at)?;
        match pattern.split_whitespace().next() {
            Some(method) if is_reading_method(method) => {}
            Some("POST" | SEND) => {
                rule.conditions.push(Condition::new(Part::Intent, Check::Equals(READ.into())));
            }
            _ => return Err(RuleError::WritingStub(pattern.into())),
        }
        Ok(Self { times: Some(ANY_COUNT), is_stub: true, ..rule })
    }

    pub fn expectation(pattern: &str, declared_at: String) -> Result<Self, RuleError> {
        let conditions = pattern::parse(pattern)
            .map_err(|problem| RuleError::Pattern(pattern.into(), problem))?;
        Ok(Self { conditions, ..Self::new(pattern, declared_at, None) })
    }
}

impl Rule<SmtpCode> {
    pub fn mail(declared_at: String) -> Self {
        Self::new("a mail", declared_at, None)
    }
}

impl Rule<Output> {
    pub fn command(program: &Program, declared_at: String) -> Self {
        let mut rule =
            Self::new(&format!("the command {}", program.0), declared_at, Some(ANY_COUNT));
        rule.conditions.push(Condition::new(Part::Program, Check::Equals(program.0.clone())));
        rule
    }
}

/// The name of a stub program, which is safe to use as a file name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Program(String);

impl Program {
    pub fn name(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Program {
    type Error = RuleError;

    fn try_from(name: String) -> Result<Self, RuleError> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.+@".contains(c));
        if is_plain && (1..=200).contains(&name.len()) && !name.starts_with(['.', '-']) {
            return Ok(Self(name));
        }
        Err(RuleError::ProgramName(name))
    }
}
