//! The committed writes to one throwaway. The audit's diff knows what differs at the end; this adds
//! the order, the statement, the program, and the writes that were undone again.

// Only the engines write to it.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::collections::HashMap;
use std::mem;
use std::sync::Mutex;

use super::audit::Edit;
use super::{Actor, Ledger, Statement};
use crate::lock;

const MOST_SUBJECTS: usize = 20_000;
const MOST_STATEMENTS: usize = 3;
const MOST_SESSIONS: usize = 100_000;
/// A report shows less, but a secret is redacted only if all of it is there.
const LONGEST_TEXT: usize = 4_000;

/// What a write was aimed at. Names are as the audit's diff has them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// With what it did to the rows, if that is known.
    Table(String, Option<Edit>),
    Definition(String),
    Channel(String),
}

/// Who wrote, and when in the order of the test's effects.
#[derive(Clone)]
pub(crate) struct Writer {
    pub by: Actor,
    pub order: u64,
}

impl Writer {
    pub fn now(by: Actor) -> Self {
        Self { by, order: Ledger::now() }
    }
}

/// All writes to one subject.
pub(crate) struct Writes {
    pub order: u64,
    pub statements: Vec<Statement>,
    /// For a channel: how many messages it got, and the first.
    pub count: u64,
    pub payload: String,
}

#[derive(Default)]
pub(crate) struct Written {
    pub subjects: HashMap<Subject, Writes>,
    /// Writes that found no room above.
    pub dropped: u64,
}

#[derive(Default)]
pub(crate) struct Journal {
    /// By the server's own number for each.
    sessions: Mutex<HashMap<u64, Writer>>,
    written: Mutex<Written>,
    #[cfg(feature = "mysql")]
    pub announced: super::announced::Announced,
}

impl Journal {
    /// Call it before the client can send a statement. A copy without a session is not compared.
    pub fn open_session(&self, id: u64, by: Actor) {
        let mut sessions = lock(&self.sessions);
        if sessions.len() < MOST_SESSIONS {
            sessions.insert(id, Writer::now(by));
        }
    }

    pub fn has_sessions(&self) -> bool {
        !lock(&self.sessions).is_empty()
    }

    /// For a write that the server's log reports later. It is placed where its session began.
    pub fn writer_of(&self, session: u64) -> Writer {
        let known = lock(&self.sessions).get(&session).cloned();
        known.unwrap_or_else(|| Writer::now(Actor::default()))
    }

    /// `statement` is empty where it is not known.
    pub fn note(&self, subject: Subject, statement: &str, writer: Writer) {
        self.add(subject, statement, "", writer);
    }

    pub fn note_message(&self, channel: &str, payload: &str, statement: &str, writer: Writer) {
        self.add(Subject::Channel(channel.to_owned()), statement, payload, writer);
    }

    fn add(&self, subject: Subject, statement: &str, payload: &str, Writer { by, order }: Writer) {
        let start = |text: &str| text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned();
        let Written { subjects, dropped } = &mut *lock(&self.written);
        if subjects.len() >= MOST_SUBJECTS && !subjects.contains_key(&subject) {
            return *dropped += 1;
        }
        let first = || Writes { order, statements: Vec::new(), count: 0, payload: start(payload) };
        let writes = subjects.entry(subject).or_insert_with(first);
        writes.count += 1;
        if writes.statements.len() < MOST_STATEMENTS {
            let statement = Statement { text: start(statement.trim()), by };
            if !writes.statements.contains(&statement) {
                writes.statements.push(statement);
            }
        }
    }

    pub fn take(&self) -> Written {
        mem::take(&mut lock(&self.written))
    }
}
