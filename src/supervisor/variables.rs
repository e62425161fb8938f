//! The variables that sealed and guarded processes see.

use std::collections::HashSet;
use std::ffi::OsString;

use super::error::{Error, context};
use super::run::Run;
use super::sorted::Sorted;
use crate::config::{Granted, Variables, scratch_variables};
use crate::model::Withheld;

/// A failing run names no more than these.
const MOST_NAMED: usize = 8;

/// What tells which variables a failed run looked for.
#[derive(Default)]
pub(super) struct Clues {
    pub text: String,
    /// Something else explains the failure, so a secret counts only if the text mentions it.
    pub only_mentioned: bool,
}

impl Run {
    /// What the sealed process gets on top of what every process sees.
    pub(super) fn sealed_variables(&self, granted: &Granted) -> Result<&Variables, Error> {
        let folders = folder_variables(self)?;
        let variables = [&self.sorted.ordinary[..], &folders, &self.granted_variables(granted)];
        Ok(self.given_to_sealed.get_or_init(|| variables.concat()))
    }

    pub(super) fn granted_variables(&self, granted: &Granted) -> Variables {
        let with_value = |name: &String| Some((name.into(), self.environment.get(name)?.into()));
        granted.env.iter().filter_map(with_value).collect()
    }

    /// Whether a process with these grants can hold a real secret, and so could print one.
    pub(super) fn can_hold_secrets(&self, granted: &Granted) -> bool {
        let Sorted { decoys, credentials, .. } = &self.sorted;
        // One that the environment lacks may be in a `.env` file.
        let may_be_secret = |name: &String| {
            decoys.contains(name)
                || credentials.contains(name)
                || self.environment.get(name).is_none()
        };
        granted.env.iter().any(may_be_secret)
            || !granted.read.is_empty()
            || !granted.write.is_empty()
    }

    /// The withheld variables that may be why a run failed: each that `clues` mention, and then
    /// those that hold secrets. `is_set` says which the process has after all.
    pub(super) fn withheld(
        &self,
        sees_ordinary: bool,
        is_set: &dyn Fn(&str) -> bool,
        clues: &Clues,
    ) -> Vec<Withheld> {
        let Sorted { ordinary, decoys, credentials, detours, .. } = &self.sorted;
        let is_word_part = |letter: char| letter.is_alphanumeric() || letter == '_';
        let words: HashSet<_> = clues.text.split(|letter| !is_word_part(letter)).collect();
        let is_mentioned = |name: &str| name.len() > 2 && words.contains(name);
        let unlisted = |(name, _): &'_ (OsString, _)| name.to_str().map(str::to_owned);
        let unlisted: Vec<_> =
            if sees_ordinary { Vec::new() } else { ordinary.iter().filter_map(unlisted).collect() };
        let harmless = unlisted.iter().filter(|name| !decoys.contains(name)).chain(detours);
        let mut names: Vec<_> = harmless.filter(|name| is_mentioned(name)).collect();
        names.extend(
            credentials
                .iter()
                .chain(decoys)
                .filter(|name| !clues.only_mentioned || is_mentioned(name)),
        );
        names.retain(|name| !is_set(name) && !self.config.is_audit_variable(name));
        names.retain(|name| !self.config.is_real_key(name));
        names.sort_by_key(|name| (!is_mentioned(name), *name));
        let describe = |name: &String| Withheld {
            name: name.clone(),
            has_decoy: decoys.contains(name) && !unlisted.contains(name),
        };
        names.into_iter().take(MOST_NAMED).map(describe).collect()
    }
}

/// A scratch home, but a temp folder that other runs share. nextest starts a run for each test, and
/// locks such as those of `#[file_serial]` must meet there.
fn folder_variables(run: &Run) -> Result<Variables, Error> {
    let [home, private_temp] =
        run.site.folder.make_sealed_folders().map_err(context("cannot make the scratch home"))?;
    let mut shared_temp = run.site.folder.path.parent().unwrap_or(&private_temp).to_owned();
    if run.site.places.is_in_real_home(&shared_temp)
        || run.site.places.is_agent_socket(&shared_temp)
    {
        shared_temp = run.site.places.project.state_folder().join("tmp");
        std::fs::create_dir_all(&shared_temp).map_err(context("cannot make a temp folder"))?;
    }
    let mut variables = scratch_variables(&home, &private_temp);
    for (name, value) in &mut variables {
        if ["TMPDIR", "TEMP", "TMP"].iter().any(|temp| name == temp) {
            *value = shared_temp.clone().into();
        }
    }
    Ok(variables)
}
