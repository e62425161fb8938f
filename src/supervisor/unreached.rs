//! Finds what may explain the failure of a sealed run: variables that it names, files of the real
//! home, and grants that did not reach it.

use std::fs;
use std::path::PathBuf;

use walkdir::WalkDir;

use super::run::Run;
use super::variables::Clues;
use crate::config::{Endpoint, Grant};
use crate::model::{Action, Attempt, Entries, TestName, Touches};
use crate::report::{self, Unreached};
use crate::scratch::SEALED_HOME;

/// More of a package's sources is not searched.
const MOST_SEARCHED: usize = 4 << 20;

impl Run {
    /// The strings in the package's sources that could name a variable. The seal sees no output.
    pub(super) fn clues_in_sources(&self) -> Clues {
        let package = &self.site.places.project.package;
        let entries = ["tests", "src"].into_iter().flat_map(|it| WalkDir::new(package.join(it)));
        let (mut clues, mut searched) = (Clues::default(), 0);
        for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
            if searched < MOST_SEARCHED && entry.path().extension().is_some_and(|end| end == "rs") {
                let text = fs::read_to_string(entry.path()).unwrap_or_default();
                searched += text.len();
                let names = text.split('"').filter(|part| part.len() < 80 && !part.contains(' '));
                clues.text.extend(names.flat_map(|name| [name, " "]));
            }
        }
        clues
    }

    /// A note on what the run could not open in its empty home, and the real one has.
    pub(super) fn missed_in_home(&self, touches: &Touches) -> Option<String> {
        let (own, real) = (self.site.folder.path.join(SEALED_HOME), self.environment.home()?);
        let in_real_home = |path: PathBuf| {
            let inner = path.strip_prefix(&own).ok().filter(|inner| real.join(inner).exists())?;
            Some(self.redactor().text(&format!("~/{}", inner.display())))
        };
        report::missed_in_home(&touches.take_misses().filter_map(in_real_home).collect::<Vec<_>>())
    }

    /// A note for each grant that the run lacked, and that names one of its tests or opens something
    /// that it was denied. `plain` is `None` where the tests' names are unknown.
    pub(super) fn unreached_grants(
        &self,
        plain: Option<&[TestName]>,
        is_set: &dyn Fn(&str) -> bool,
        refused: &Entries,
    ) -> Vec<String> {
        let blocked = refused.kept.iter().filter_map(|effect| match &effect.action {
            Action::Blocked { attempt, target } => Some((*attempt, target.as_str())),
            _ => None,
        });
        let has_dialled = blocked.clone().any(|(attempt, _)| attempt == Attempt::Connect);
        let would_help = |grant: &Grant| {
            grant.env.iter().any(|name| !is_set(name) && self.environment.get(name).is_some())
                || (has_dialled && !grant.query.is_empty())
                || blocked.clone().any(|(_, target)| self.covers(grant, target))
        };
        let note = |grant: &Grant| {
            let tests = plain.into_iter().flatten();
            let (named, others): (Vec<_>, Vec<_>) = tests.partition(|it| grant.reaches(Some(it)));
            let why = match (&named[..], &others[..]) {
                _ if grant.tests.is_none() || (others.is_empty() && !named.is_empty()) => {
                    (has_dialled && !grant.fetch.is_empty()).then_some(Unreached::Fetch)?
                }
                ([named, ..], [_, ..]) => Unreached::Shared { named, others: &others },
                _ if !would_help(grant) => return None,
                (_, [other, ..]) => Unreached::NamesNone(other),
                _ => Unreached::Nameless,
            };
            Some(self.redactor().text(&report::unreached(grant, why)))
        };
        self.config.grants.iter().filter_map(note).collect()
    }

    /// `target` is as a report shows it.
    fn covers(&self, grant: &Grant, target: &str) -> bool {
        let holds = |path: &PathBuf| target.starts_with(&self.site.places.show(path));
        grant.read.iter().chain(&grant.write).any(holds)
            || grant.connect.iter().any(|endpoint| match endpoint {
                Endpoint::Tcp { port, .. } => target.ends_with(&format!(":{port}")),
                Endpoint::Unix(path) => holds(path),
            })
    }
}
