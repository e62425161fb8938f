//! Joins `[defaults]` with a job's own options, which add to the lists and win otherwise.

use std::io;
use std::path::PathBuf;

use super::error::{Error, context};
use super::run::Run;
use crate::config::{Spec, Stubs};
use crate::model::Kind;

impl Run {
    pub(super) fn with_defaults(&self, kind: &Kind, own: &Spec) -> Result<Spec, Error> {
        let (defaults, granted) = (&self.config.defaults, self.granted(kind.test()));
        let mut spec = own.clone();
        let is_decoy = |name| own.decoys.iter().chain(granted.key_names()).any(|it| it == name);
        let env = defaults.env.iter().filter(|(name, _)| !is_decoy(*name));
        spec.env.splice(..0, env.map(|(name, value)| (name.clone(), value.clone())));
        // A grant of the real value would be of no use under a decoy.
        let is_set = |name| own.env.iter().any(|(it, _)| it == name) || granted.env.contains(name);
        let decoys = defaults.decoys.iter().filter(|name| !is_set(*name) && !is_decoy(*name));
        spec.decoys.extend(decoys.cloned());
        // A set-up loads the project's settings as a test does, but does none of a test's work.
        if matches!(kind, Kind::Setup) {
            return Ok(spec);
        }
        spec.allow_write.extend_from_slice(&defaults.allow_write);
        spec.databases.extend_from_slice(&defaults.databases);
        spec.timeout = own.timeout.or(defaults.timeout);
        // A command that runs in place has every file already, and must stay where it is.
        if kind.test().is_some() || own.fills_workspace() {
            spec.files.extend(self.default_files());
        }
        match defaults.stubs.as_ref().filter(|_| own.stubs.is_none() && own.stubs_file.is_none()) {
            Some(file) if matches!(kind, Kind::Test { .. }) => spec.stubs_file = Some(file.clone()),
            // As `--stubs`, which never records.
            Some(file) => {
                let stubs = Stubs::read(file).map_err(io::Error::other);
                spec.stubs = Some(stubs.map_err(context("cannot use the stubs"))?);
            }
            None => {}
        }
        Ok(spec)
    }

    /// One file may serve a whole cargo workspace, so each package takes what lies in its folder.
    fn default_files(&self) -> impl Iterator<Item = PathBuf> {
        let package = &self.site.places.project.package;
        self.config.defaults.files.iter().filter_map(move |path| match package.starts_with(path) {
            true => Some(".".into()),
            false => path.strip_prefix(package).ok().map(Into::into),
        })
    }
}
