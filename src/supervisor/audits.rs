//! Runs the audit around a sealed run, and around single tests.

use std::path::PathBuf;

use super::error::Error;
use super::run::Run;
use crate::audit::{Audit, Lock, Options};
use crate::config::paths::{real, within};
use crate::config::{Endpoint, Granted, Source, Spec};
use crate::model::Kind;
use crate::model::audit::{Audited, Finding, OnProgress};
use crate::report;
use crate::wire::Pipe;

/// Names the `dry-test.toml` whose sources an outer process audits already.
pub(crate) const AUDITED_VARIABLE: &str = "DRY_TEST_AUDITED";

impl Run {
    fn audit_options(&self) -> Options {
        let variables = self.environment.iter();
        Options {
            env: variables
                .map(|(name, value)| (name.to_owned(), value.to_string_lossy().into_owned()))
                .collect(),
            store: self.site.folder.snapshots(),
            ..Options::default()
        }
    }

    /// The sources that are compared around a whole run. A grant's reach counts as asking.
    pub(crate) fn always_audited(&self) -> Vec<Source> {
        let is_audited =
            |source: &&Source| !source.is_only_asked() || self.is_open_to_sealed(source);
        self.config.sources.iter().filter(is_audited).cloned().collect()
    }

    pub(crate) fn begin_audit(
        &self,
        sources: &[Source],
        show_values: bool,
    ) -> Result<Audit, Error> {
        let locks = Some(self.lock_folder());
        let begin = |progress| {
            Audit::begin(sources, &Options { locks, show_values, progress, ..self.audit_options() })
        };
        report::with_progress(begin).map_err(Error::from)
    }

    /// Also prints what it finds.
    pub(crate) fn finish_audit(&self, audit: Audit) -> Result<Vec<Audited>, Error> {
        let findings = report::with_progress(|progress| self.findings(audit, progress))?;
        let audits: Vec<_> = findings.into_iter().map(report::audit::worded).collect();
        for line in audits.iter().flat_map(|audited| &audited.lines) {
            Pipe::Stderr.write_line(&report::inert(line));
        }
        Ok(audits)
    }

    fn findings(&self, audit: Audit, progress: Option<OnProgress>) -> Result<Vec<Finding>, Error> {
        let mut findings = audit.finish(progress)?;
        for finding in findings.iter_mut().filter(|finding| !finding.diff.is_unchanged()) {
            self.redactor().diff(&mut finding.diff);
        }
        Ok(findings)
    }

    fn lock_folder(&self) -> PathBuf {
        self.site.places.project.state_folder().join("locks")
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
            (Endpoint::Unix(open), Endpoint::Unix(own)) => *open == real(own),
            _ => false,
        };
        let reaches_server = || match &self.endpoints_of(source)[..] {
            // Its URL is unusable, so it may be behind any grant that is not for the web.
            [] => !granted
                .connect
                .iter()
                .all(|open| matches!(open, Endpoint::Tcp { port: 80 | 443, .. })),
            own => own.iter().any(|own| granted.connect.iter().any(|open| is_same(open, own))),
        };
        match source.path() {
            Some(path) => !granted.write.is_empty() && overlaps(real(path)),
            None => !granted.connect.is_empty() && reaches_server(),
        }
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
    _locks: Vec<Lock>,
}

impl RunAudit {
    pub fn begin(run: &Run) -> Result<Self, Error> {
        let open =
            run.sources_in_order().into_iter().filter(|source| run.is_open_to_sealed(source));
        let _locks = open
            .map(|source| Lock::shared(source, &run.lock_folder()))
            .collect::<Result<_, _>>()?;
        let sources = run.always_audited();
        let is_needed =
            !sources.is_empty() && run.environment.path(AUDITED_VARIABLE) != run.config.file;
        Ok(Self { audit: is_needed.then(|| run.begin_audit(&sources, false)).transpose()?, _locks })
    }

    /// Also prints what it finds.
    pub fn finish(self, run: &Run) -> Result<Vec<Audited>, Error> {
        self.audit.map_or(Ok(Vec::new()), |audit| run.finish_audit(audit))
    }
}

/// Around one guarded test. It also keeps a granted test out of other tests' audits.
#[derive(Default)]
pub(super) struct TestAudit {
    audit: Option<Audit>,
    /// The sources that plain tests of this binary can change at any time.
    shared: Vec<String>,
    _locks: Vec<Lock>,
}

impl TestAudit {
    pub fn begin(run: &Run, kind: &Kind, spec: &Spec, granted: &Granted) -> Result<Self, Error> {
        if run.config.sources.is_empty() && spec.audit.is_empty() {
            return Ok(Self::default());
        }
        let mut names = spec.audit.clone();
        // A test lies inside the audit of its whole run. A command has no other.
        let is_uncovered = |source: &&Source| kind.test().is_none() || source.is_only_asked();
        let reached = run.config.sources.iter().filter(|source| run.opens(granted, source));
        let reached = reached.filter(is_uncovered).map(|source| source.name().to_owned());
        names.extend(reached.filter(|name| !spec.audit.contains(name)));
        let audited = names
            .iter()
            .map(|name| run.config.source(name).cloned())
            .collect::<Result<Vec<_>, _>>()?;
        let (mut shared, mut _locks) = (Vec::new(), Vec::new());
        for source in run.sources_in_order() {
            let take = match names.iter().any(|name| name == source.name()) {
                true => Lock::exclusive,
                false if run.opens(granted, source) => Lock::shared,
                false => continue,
            };
            // The sealed process holds the common lock until it ends, and it waits for this test.
            let folder = if run.is_open_to_sealed(source) {
                shared.push(source.name().to_owned());
                run.site.folder.snapshots().join("locks")
            } else {
                run.lock_folder()
            };
            _locks.push(take(source, &folder)?);
        }
        let audit = (!audited.is_empty()).then(|| Audit::begin(&audited, &run.audit_options()));
        Ok(Self { audit: audit.transpose()?, shared, _locks })
    }

    pub fn finish(self, run: &Run) -> Result<Vec<Audited>, Error> {
        let Some(audit) = self.audit else { return Ok(Vec::new()) };
        let mut audits = run.findings(audit, None)?;
        audits
            .iter_mut()
            .for_each(|audited| audited.shared_blame |= self.shared.contains(&audited.name));
        Ok(audits.into_iter().map(report::audit::worded).collect())
    }
}
