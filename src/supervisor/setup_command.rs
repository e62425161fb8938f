//! The job that runs a database's `setup_command`.

use std::sync::{Arc, Mutex};

use crate::config::{Database, DatabaseEngine, Spec};
use crate::databases::Error;
use crate::lock;
use crate::model::{Entry, Job, Kind, Relay};
use crate::report::{self, Audience, Palette};
use crate::verdict::Verdict;
use crate::wire::{Printer, Trouble};

/// The end of its output that an error shows, in bytes.
const SHOWN_OUTPUT: usize = 4_000;

/// `execute` runs the job under the guard. Any effect but on the database fails the set-up.
pub(super) fn run(
    database: &Database,
    execute: impl FnOnce(&Job, &Spec, Printer) -> Result<Verdict, Trouble>,
) -> Result<(), Error> {
    let command = database.setup_command.as_deref().unwrap_or_default();
    let words = ["sh", "-c", r#"cd "$0" && eval "$1""#].map(Into::into).into_iter();
    let words = words.chain([database.base.clone().into(), command.into()]).collect();
    let job = Job { kind: Kind::Setup, entry: Entry::Program(words), relay: Relay::Held };
    let variable = match database.engine {
        DatabaseEngine::Redis => "REDIS_URL",
        _ => "DATABASE_URL",
    };
    let spec = Spec {
        env: vec![(variable.into(), format!("{{database:{}}}", database.name))],
        decoys: vec![".env".into()],
        allow_write: vec!["~/**".into(), "$TMPDIR/**".into(), "/tmp/**".into()],
        ..Spec::default()
    };
    let output = Arc::new(Mutex::new(Vec::new()));
    let shared = output.clone();
    let keep_end = move |_, bytes: Vec<u8>| {
        let mut output = lock(&shared);
        output.extend(bytes);
        let start = output.len().saturating_sub(SHOWN_OUTPUT);
        output.drain(..start);
    };
    let report = match execute(&job, &spec, Box::new(keep_end)) {
        Ok(verdict) if verdict.passed() => return Ok(()),
        Ok(verdict) => report::verdict(command, &verdict, Audience::Setup, Palette::PLAIN),
        Err(trouble) => trouble.to_string(),
    };
    let output = String::from_utf8_lossy(&lock(&output)).into_owned();
    let lines = output.lines().map(|line| format!("  | {}\n", report::escape_controls(line)));
    Err(Error::SetupCommand(lines.chain([report]).collect()))
}
