//! Opens a job's `fetch` grants, unless it replays a recording.

use std::io;
use std::sync::Arc;

use super::error::{Error, context};
use super::recording::Recording;
use super::session::Session;
use crate::config::{Spec, Stubs};
use crate::model::Kind;
use crate::printable::shown;
use crate::protocols::Fetcher;

const RECORD_VARIABLE: &str = "DRY_TEST_RECORD";
/// A shorter key would be found in replies by chance, and swapping it back would change them.
const SHORTEST_KEY: usize = 6;

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("the variable {0} is not set")]
    NoKey(String),
    #[error("{0} is too short to be a key; the least is {SHORTEST_KEY} characters")]
    ShortKey(String),
    #[error("it needs dry-test's cargo feature `fetch`, which is off")]
    FeatureIsOff,
    #[error("{RECORD_VARIABLE} is {0:?}, and must be 1 or 0")]
    NoSwitch(String),
    #[error("no grant in dry-test.toml gives this command a `fetch`")]
    NoGrant,
}

fn failed(what: &str) -> impl FnOnce(Problem) -> Error {
    move |problem| context(what)(io::Error::other(problem))
}

impl Session {
    /// Gives the job's stubs. A job that replays a recording fetches nothing, and needs no key.
    pub fn open_fetch(&self, kind: &Kind, spec: &Spec) -> Result<Stubs, Error> {
        let mut stubs = spec.stubs.clone().unwrap_or_default();
        let file = spec.stubs_file.as_ref().map(|it| self.run.site.places.project.package.join(it));
        let owner = kind.test().map(|test| format!("{}::{}", test.binary, test.path));
        let owner = owner.unwrap_or_else(|| "the command".to_owned());
        let records = file.is_some() && self.records(spec).map_err(failed("cannot record"))?;
        if let Some(file) = &file {
            let unreadable = format!("cannot read {}", shown(file));
            let opened = self.run.stubs_files.open(file, records).map_err(context(&unreadable))?;
            let parsed = opened.stubs((!records).then_some(&owner)).map_err(io::Error::other);
            stubs.extend(parsed.map_err(context("cannot use the stubs"))?);
        }
        if self.granted.fetch.is_empty() || (stubs.has_recording && !records) {
            return Ok(stubs);
        }
        let fetches = self.granted.fetch.iter().filter(|fetch| !(fetch.writes && records));
        let fetcher = match cfg!(feature = "fetch") {
            true => Fetcher::new(fetches.cloned(), |variable| self.real_key(variable), records),
            false => Err(Problem::FeatureIsOff),
        };
        let fetcher = Arc::new(fetcher.map_err(failed("cannot use the `fetch` grant"))?);
        self.sinks.fetch_with(fetcher.clone());
        if let Some(file) = file.filter(|_| records) {
            self.recording.get_or_init(|| Recording { file, owner, fetcher });
        }
        Ok(stubs)
    }

    fn records(&self, spec: &Spec) -> Result<bool, Problem> {
        let has_grant = !self.granted.fetch.is_empty();
        match self.run.environment.text(RECORD_VARIABLE).as_deref() {
            _ if spec.records => has_grant.then_some(true).ok_or(Problem::NoGrant),
            None | Some("" | "0") => Ok(false),
            Some("1") => Ok(has_grant),
            Some(other) => Err(Problem::NoSwitch(other.into())),
        }
    }

    fn real_key(&self, variable: &str) -> Result<String, Problem> {
        match self.run.environment.text(variable).unwrap_or_default().trim() {
            "" => Err(Problem::NoKey(variable.into())),
            key if key.len() < SHORTEST_KEY => Err(Problem::ShortKey(variable.into())),
            key => Ok(key.to_owned()),
        }
    }
}
