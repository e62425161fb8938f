//! The rules of every sink, brought up to date whenever they are consulted.

use std::io;
use std::sync::Mutex;

use super::rulebook::Rulebook;
use super::{Sinks, lock};
use crate::config::stubs::{HttpReply, Output, SmtpCode};
use crate::model::{Action, Actor, Unmet};
use crate::wire::sinks::SinkCall;

/// Gives the changes that the test has sent since it was last asked.
type Changes = Box<dyn Fn() -> io::Result<Vec<SinkCall>> + Send>;

#[derive(Default)]
pub(super) struct Rules {
    pub http: Rulebook<HttpReply>,
    pub mail: Rulebook<SmtpCode>,
    pub commands: Rulebook<Output>,
}

/// Private, so that nothing is judged by rules that are behind.
#[derive(Default)]
pub(super) struct LazyRules {
    rules: Rules,
    changes: Mutex<Option<Changes>>,
}

impl Sinks {
    /// Has the rules follow `changes` until the test ends.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn follow(&self, changes: Changes) {
        *lock(&self.rules.changes) = Some(changes);
    }

    pub(super) fn rules(&self) -> &Rules {
        let LazyRules { rules, changes } = &self.rules;
        // Held until all are applied, since another thread may need one that this one took.
        let changes = lock(changes);
        let lost = |error| {
            let problem = format!("a stub or expectation was lost: {error}");
            let action = Action::Connection { destination: "the supervisor".into(), problem };
            self.record(action, Actor::default(), false, Vec::new());
            Vec::new()
        };
        let Some(changes) = &*changes else { return rules };
        for change in changes().unwrap_or_else(lost) {
            match change {
                SinkCall::Http(call) => rules.http.call(call),
                SinkCall::Mail(call) => rules.mail.call(call),
                SinkCall::Command(call) => rules.commands.call(call),
                _ => continue,
            };
        }
        rules
    }

    /// Gives the expectations that were met too seldom. Later changes are the next test's.
    pub(super) fn close_rules(&self) -> Vec<Unmet> {
        let Rules { http, mail, commands } = self.rules();
        *lock(&self.rules.changes) = None;
        [http.close(), mail.close(), commands.close()].concat()
    }
}
