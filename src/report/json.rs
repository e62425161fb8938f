//! The `--json` document. Its types are apart from the crate's own, so that those can change.

use std::io::{self, Write};

use serde::Serialize;

use super::database_json::Audit;
use super::diff::{CONTEXT_LINES, unified};
use super::{Checked, Found, Ruling};
use crate::model::{self, Action, Attempt, Change, Omitted};
use crate::switch::{Breach, Carrier, Role, Table, Trial};
use crate::verdict::{Failure, Verdict};

/// Raised when a field is removed or changes its meaning, and not for a new field or kind.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<T> {
    version: u32,
    verdict: &'static str,
    #[serde(flatten)]
    body: T,
}

fn document(mut out: impl Write, verdict: &'static str, body: impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, &Document { version: VERSION, verdict, body })?;
    out.write_all(b"\n")
}

/// For a run that could not be checked.
pub(crate) fn write_error(out: impl Write, message: &str) -> io::Result<()> {
    #[derive(Serialize)]
    struct Error<'a> {
        error: &'a str,
    }
    document(out, "error", Error { error: message })
}

pub(crate) fn write(out: impl Write, checked: &Checked) -> io::Result<()> {
    let Checked { program, found } = checked;
    let word = match (found, checked.ruling()) {
        (Found::Switch(_), Ruling::Passed) => "sound",
        (Found::Switch(_), _) => "broken",
        (_, Ruling::Passed) => "clean",
        (_, Ruling::Faulted) => "effects",
        (_, Ruling::ProgramFailed) => "failed",
    };
    match found {
        Found::Run(verdict) => document(out, word, run(program, verdict)),
        Found::Switch(table) => document(out, word, switch(program, table)),
        Found::Seal { verdict, is_strict } => {
            document(out, word, Run { strict: Some(*is_strict), ..run(program, verdict) })
        }
        Found::Audit(verdict) => {
            let Run { outcome, audits, .. } = run(program, verdict);
            document(out, word, Unguarded { program, outcome, audits })
        }
    }
}

#[derive(Serialize)]
struct Unguarded<'a> {
    program: &'a str,
    outcome: Outcome,
    audits: Vec<Audit<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    program: &'a str,
    guard: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
    outcome: Outcome,
    effects: Vec<Effect<'a>>,
    effects_not_listed: u64,
    unmet: Vec<Unmet<'a>>,
    audits: Vec<Audit<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    grants_used: Vec<GrantUse<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    let_through: Vec<Read<'a>>,
}

#[derive(Serialize)]
struct Read<'a> {
    key: &'static str,
    target: &'a str,
    count: u64,
}

#[derive(Serialize)]
struct GrantUse<'a> {
    key: &'static str,
    target: &'a str,
}

#[derive(Serialize)]
struct Unmet<'a> {
    rule: &'a str,
    wanted: &'a str,
    seen: u64,
    declared_at: &'a str,
}

fn run<'a>(program: &'a str, verdict: &'a Verdict) -> Run<'a> {
    let observed = &verdict.observed;
    let unmet = observed.unmet.iter().map(|unmet| Unmet {
        rule: &unmet.rule,
        wanted: &unmet.wanted,
        seen: unmet.seen,
        declared_at: &unmet.declared_at,
    });
    let grants_used = observed.effects.grants_used.iter().map(model::GrantUse::key_and_target);
    Run {
        program,
        guard: if observed.portable.is_some() { "portable" } else { "kernel" },
        strict: None,
        outcome: Outcome::of(verdict.failure.as_ref()),
        effects: observed.effects.kept.iter().map(Effect::of).collect(),
        effects_not_listed: observed.effects.dropped,
        unmet: unmet.collect(),
        audits: observed.audits.iter().map(Audit::of).collect(),
        grants_used: grants_used.map(|(key, target)| GrantUse { key, target }).collect(),
        let_through: (observed.effects.reads.iter().map(|(read, &count)| (read.words(), count)))
            .map(|((key, target, _), count)| Read { key, target, count })
            .collect(),
    }
}

#[derive(Serialize)]
struct Switch<'a> {
    program: &'a str,
    variable: &'a str,
    carrier: &'static str,
    outputs_differ: bool,
    values: Vec<Value<'a>>,
}

#[derive(Serialize)]
struct Value<'a> {
    value: Option<&'a str>,
    role: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_be_refused: bool,
    problem: Option<&'static str>,
    outcome: Outcome,
    effects: Vec<Effect<'a>>,
    effects_not_listed: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    allowed: Vec<Effect<'a>>,
}

fn switch<'a>(program: &'a str, check: &'a Table) -> Switch<'a> {
    Switch {
        program,
        variable: &check.name,
        carrier: match check.carrier {
            Carrier::Variable => "variable",
            Carrier::Argument => "argument",
            Carrier::Flag => "flag",
        },
        outputs_differ: check.outputs_differ,
        values: check.trials.iter().map(Value::of).collect(),
    }
}

impl<'a> Value<'a> {
    fn of(trial: &'a Trial) -> Self {
        Self {
            value: trial.value.as_deref(),
            role: match trial.role {
                Role::Dry => "dry",
                Role::Live => "live",
                Role::Unset => "unset",
                Role::Refused => "refused",
            },
            may_be_refused: trial.may_refuse && matches!(trial.role, Role::Dry | Role::Live),
            problem: trial.breach().map(|breach| match breach {
                Breach::WentLive => "went_live",
                Breach::DryFailed => "failed",
                Breach::LiveDidNothing => "no_effects",
                Breach::NotRefused => "not_refused",
            }),
            outcome: Outcome::of(trial.failure.as_ref()),
            effects: trial.effects.iter().map(Effect::of).collect(),
            effects_not_listed: trial.dropped,
            allowed: trial.allowed.iter().map(Effect::of).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Outcome {
    Exited { status: i32 },
    Signalled { signal: i32 },
    TimedOut { seconds: f64 },
}

impl Outcome {
    fn of(failure: Option<&Failure>) -> Self {
        match failure {
            None => Self::Exited { status: 0 },
            Some(&(Failure::Status(status) | Failure::ExitedEarly(status))) => {
                Self::Exited { status }
            }
            Some(&Failure::Crashed(signal)) => Self::Signalled { signal },
            Some(Failure::TimedOut(limit)) => Self::TimedOut { seconds: limit.as_secs_f64() },
            // Only functions panic. This is the status that a Rust program then has.
            Some(Failure::Own | Failure::DidNotPanic | Failure::WrongPanic { .. }) => {
                Self::Exited { status: 101 }
            }
        }
    }
}

#[derive(Serialize)]
struct Effect<'a> {
    #[serde(flatten)]
    kind: Kind<'a>,
    by: &'a [String],
    times: u64,
    permitted: bool,
    decoys: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    content: Vec<Content<'a>>,
}

#[derive(Serialize)]
struct Content<'a> {
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_before: Option<u64>,
    #[serde(flatten)]
    shown: Shown<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Shown<'a> {
    Text(&'a str),
    Diff(String),
    Omitted(Omitted),
}

impl<'a> Content<'a> {
    fn of(model::Content { before, data }: &'a model::Content) -> Self {
        let shown = match (before.as_ref().map(|old| &old.text), &data.text) {
            (None, Ok(text)) => Shown::Text(text),
            (Some(Ok(old)), Ok(new)) => Shown::Diff(unified(old, new, CONTEXT_LINES)),
            (_, &Err(omitted)) | (Some(&Err(omitted)), _) => Shown::Omitted(omitted),
        };
        Self { bytes: data.size, bytes_before: before.as_ref().map(|old| old.size), shown }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Kind<'a> {
    Blocked {
        attempt: Attempt,
        target: &'a str,
    },
    Changed {
        path: &'a str,
        change: Change,
    },
    Request {
        method: &'a str,
        url: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        operation: Option<&'a str>,
        credential_headers: &'a [String],
    },
    Mail {
        from: &'a str,
        to: &'a [String],
        subject: &'a str,
        refused: Option<u16>,
    },
    Command {
        name: &'a str,
        args: &'a [String],
    },
    Connection {
        destination: &'a str,
        problem: &'a str,
    },
    UntrustedCertificate {
        host: &'a str,
    },
    LeftRunning {
        command: &'a str,
    },
    Database(super::database_json::Effect<'a>),
}

impl<'a> Effect<'a> {
    fn of(effect: &'a model::Effect) -> Self {
        let kind = match &effect.action {
            Action::Blocked { attempt, target } => Kind::Blocked { attempt: *attempt, target },
            Action::Changed { path, change } => Kind::Changed { path, change: *change },
            Action::Request { method, url, operation, credentials, .. } => {
                let operation = operation.as_deref();
                Kind::Request { method, url, operation, credential_headers: credentials }
            }
            Action::Mail { from, to, subject, refused, .. } => {
                Kind::Mail { from, to, subject, refused: *refused }
            }
            Action::Command { name, args } => Kind::Command { name, args },
            Action::Connection { destination, problem } => {
                Kind::Connection { destination, problem }
            }
            Action::UntrustedCertificate { host } => Kind::UntrustedCertificate { host },
            Action::Database(effect) => Kind::Database(super::database_json::Effect::of(effect)),
            Action::LeftRunning { command } => Kind::LeftRunning { command },
        };
        let model::Effect { by, times, permitted, decoys, content, .. } = effect;
        let content = content.iter().map(Content::of).collect();
        Self { kind, by: &by.0, times: *times, permitted: *permitted, decoys, content }
    }
}
