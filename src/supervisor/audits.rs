//! Runs the audit around a sealed run, and around single tests.

use std::path::PathBuf;

use super::run::Run;
use crate::audit::{Audit, Lock, Options};
use crate::effect::Audited;
use crate::policy::paths::{real, within};
use crate::policy::{Endpoint, Granted, Source};

/// Names the `dry-test.toml` whose sources an outer process audits already.
pub(crate) const AUDITED_VARIABLE: &str = "DRY_TEST_AUDITED";

impl Run {
    pub(crate) fn audit_options(&self) -> Options {
        Options {
            env: self
                .environment
                .iter()
                .map(|(name, value)| (name.to_owned(), value.to_string_lossy().into_owned()))
                .collect(),
            store: self.folder.snapshots(),
            locks: Some(self.lock_folder()),
            ..Options::default()
        }
    }

    fn lock_folder(&self) -> PathBuf {
        self.places.project.state_folder().join("locks")
    }

    pub(super) fn endpoints_of(&self, source: &Source) -> Vec<Endpoint> {
        source.endpoints(&|name| self.environment.text(name))
    }

    /// Whether a process with these grants may be able to change the source.
    pub(super) fn opens(&self, granted: &Granted, source: &Source) -> bool {
        let overlaps = |path: PathBuf| {
            granted.write.iter().any(|open| within(&path, open) || within(open, &path))
        };
        let is_same = |open: &Endpoint, own: &Endpoint| match (open, own) {
            // One host has many names.
            (Endpoint::Tcp { port: open, .. }, Endpoint::Tcp { port: own, .. }) => open == own,
            _ => open == own,
        };
        (!granted.write.is_empty() && source.path().map(real).is_some_and(overlaps))
            || (!granted.connect.is_empty()
                && self
                    .endpoints_of(source)
                    .iter()
                    .any(|own| granted.connect.iter().any(|open| is_same(open, own))))
    }

    /// In order of name, in which locks must be taken.
    fn sources_in_order(&self) -> Vec<&Source> {
        let mut sources: Vec<_> = self.config.sources.iter().collect();
        sources.sort_by_key(|source| source.name());
        sources
    }

    fn is_open_to_sealed(&self, source: &Source) -> bool {
        self.sealed_grants.get().is_some_and(|granted| self.opens(granted, source))
    }
}

/// Around everything that one sealed process does.
#[derive(Default)]
pub(super) struct RunAudit {
    audit: Option<Audit>,
    _turns: Vec<Lock>,
}

impl RunAudit {
    pub fn begin(run: &Run) -> Result<Self, String> {
        let open =
            run.sources_in_order().into_iter().filter(|source| run.is_open_to_sealed(source));
        let _turns = open
            .map(|source| Lock::shared(source, &run.lock_folder()))
            .collect::<Result<_, _>>()
            .map_err(|error| error.to_string())?;
        let is_needed = !run.config.sources.is_empty()
            && run.environment.path(AUDITED_VARIABLE) != run.config.file;
        let audit =
            is_needed.then(|| Audit::begin(&run.config.sources, &run.audit_options())).transpose();
        Ok(Self { audit: audit.map_err(|error| error.to_string())?, _turns })
    }

    pub fn finish(self) -> Result<Vec<Audited>, String> {
        finish(self.audit)
    }
}

/// Around one guarded test. It also keeps a granted test out of other tests' audits.
pub(super) struct TestAudit {
    audit: Option<Audit>,
    /// The sources that plain tests of this binary can change at any time.
    shared: Vec<String>,
    _turns: Vec<Lock>,
}

impl TestAudit {
    pub fn begin(run: &Run, names: &[String], granted: &Granted) -> Result<Self, String> {
        let audited = names
            .iter()
            .map(|name| run.config.source(name).cloned())
            .collect::<Result<Vec<_>, _>>()?;
        let (mut shared, mut _turns) = (Vec::new(), Vec::new());
        for source in run.sources_in_order() {
            let take = match names.iter().any(|name| name == source.name()) {
                true => Lock::exclusive,
                false if run.opens(granted, source) => Lock::shared,
                false => continue,
            };
            // The sealed process holds the common lock until it ends, and it waits for this test.
            let folder = if run.is_open_to_sealed(source) {
                shared.push(source.name().to_owned());
                run.folder.snapshots().join("locks")
            } else {
                run.lock_folder()
            };
            _turns.push(take(source, &folder).map_err(|error| error.to_string())?);
        }
        let audit = (!audited.is_empty())
            .then(|| Audit::begin(&audited, &Options { locks: None, ..run.audit_options() }))
            .transpose();
        Ok(Self { audit: audit.map_err(|error| error.to_string())?, shared, _turns })
    }

    pub fn finish(self) -> Result<Vec<Audited>, String> {
        let mut audits = finish(self.audit)?;
        audits
            .iter_mut()
            .for_each(|audited| audited.shared_blame |= self.shared.contains(&audited.name));
        Ok(audits)
    }
}

fn finish(audit: Option<Audit>) -> Result<Vec<Audited>, String> {
    audit.map_or(Ok(Vec::new()), Audit::finish).map_err(|error| error.to_string())
}
