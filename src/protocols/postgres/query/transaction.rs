//! The transaction that the client believes in. The real one is read-only and always rolled back,
//! so what should outlast it is kept here. Pure.

use std::collections::HashSet;

use super::purpose::Isolation;
use crate::protocols::postgres::message::Message;

/// No application has this many.
const MOST_SETTINGS: usize = 1_000;

/// A statement that set something for the session. It runs again in each real transaction.
pub(super) struct Setting {
    pub name: Vec<u8>,
    /// Its Parse and Bind, without names.
    pub messages: [Message; 2],
}

#[derive(Default)]
pub(super) struct Transaction {
    /// The client has sent `BEGIN`.
    pub is_explicit: bool,
    pub has_failed: bool,
    pub isolation: Option<Isolation>,
    pub default_isolation: Option<Isolation>,
    /// The client's `SET TRANSACTION SNAPSHOT`.
    pub snapshot: Option<Vec<u8>>,
    /// While there are any, the real transaction must stay open.
    pub held_cursors: HashSet<Vec<u8>>,
    pub settings: Vec<Setting>,
    /// Those that are lost if this transaction fails.
    new_settings: Vec<Setting>,
}

impl Transaction {
    /// As the server reports it when it is ready.
    pub fn status(&self) -> u8 {
        match (self.is_explicit, self.has_failed) {
            (false, _) => b'I',
            (true, false) => b'T',
            (true, true) => b'E',
        }
    }

    pub fn begin_statement(&self) -> String {
        match self.isolation.or(self.default_isolation) {
            Some(level) => format!("BEGIN ISOLATION LEVEL {level}, READ ONLY"),
            None => "BEGIN READ ONLY".to_owned(),
        }
    }

    /// False if there are too many.
    pub fn set(&mut self, setting: Setting) -> bool {
        put_last(&mut self.new_settings, setting);
        self.settings.len() + self.new_settings.len() <= MOST_SETTINGS
    }

    /// Says whether the real transaction can end with it.
    pub fn end(&mut self, commits: bool) -> bool {
        for setting in self.new_settings.drain(..).filter(|_| commits && !self.has_failed) {
            put_last(&mut self.settings, setting);
        }
        if self.has_failed {
            self.held_cursors.clear();
        }
        (self.is_explicit, self.has_failed, self.isolation, self.snapshot) = Default::default();
        self.held_cursors.is_empty()
    }
}

fn put_last(settings: &mut Vec<Setting>, setting: Setting) {
    settings.retain(|earlier| earlier.name != setting.name);
    settings.push(setting);
}
