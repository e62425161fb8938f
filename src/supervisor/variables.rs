//! The variables that sealed and guarded processes see.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};

use super::context;
use super::run::Run;
use crate::config::{
    Config, Environment, Granted, Treatment, Variables, is_allowed, scratch_variables, with_decoys,
};
use crate::model::Withheld;

/// A failing run names no more than these.
const MOST_NAMED: usize = 8;

/// The real environment, sorted by who sees each variable. Secrets have been taken out.
#[derive(Default)]
pub(crate) struct Sorted {
    /// The allowlist and cargo's `[env]`, which every process sees.
    pub listed: Variables,
    /// The other ordinary ones, which a `#[dry_test]` does not see.
    pub ordinary: Variables,
    /// Those of either sort that hold a decoy.
    pub decoys: Vec<String>,
    pub credentials: Vec<String>,
    detours: Vec<String>,
}

impl Sorted {
    pub fn of(environment: &Environment, from_cargo: &HashSet<String>, config: &Config) -> Self {
        let (mut sorted, replaced) = (Self::default(), scratch_variables("".as_ref(), "".as_ref()));
        for (exact_name, exact_value) in environment.all() {
            let (name, text) = (exact_name.to_string_lossy(), exact_value.to_string_lossy());
            let value = match Treatment::of(&name, &text, config) {
                _ if replaced.iter().any(|(other, _)| other == exact_name) => continue,
                Treatment::Pass => exact_value.to_owned(),
                Treatment::Decoy(parts) => {
                    sorted.decoys.push(name.to_string());
                    with_decoys(&name, &text, &parts).into()
                }
                Treatment::Credential => {
                    sorted.credentials.push(name.into_owned());
                    continue;
                }
                Treatment::Detour => {
                    sorted.detours.push(name.into_owned());
                    continue;
                }
            };
            let is_listed = is_allowed(&name) || from_cargo.contains(&*name);
            if is_listed { &mut sorted.listed } else { &mut sorted.ordinary }
                .push((exact_name.to_owned(), value));
        }
        sorted
    }

    /// The names that are unset for every process without a grant.
    #[cfg(feature = "cli")]
    pub fn unset(&self) -> impl Iterator<Item = &String> {
        self.credentials.iter().chain(&self.detours)
    }
}

impl Run {
    /// What the sealed process gets on top of [`Run::variables`].
    pub(super) fn sealed_variables(&self, granted: &Granted) -> Result<Variables, String> {
        let folders = folder_variables(self)?;
        let variables = [&self.sorted.ordinary[..], &folders, &self.granted_variables(granted)];
        Ok(self.given_to_sealed.get_or_init(|| variables.concat()).clone())
    }

    /// Whether the seal itself has given the sealed process this value.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn has_given(&self, name: &str, value: &OsStr) -> bool {
        let mut given =
            self.variables.iter().chain(self.given_to_sealed.get().into_iter().flatten());
        given.rfind(|(other, _)| other == name).is_some_and(|(_, given)| given == value)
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
        clues: &str,
    ) -> Vec<Withheld> {
        let Sorted { ordinary, decoys, credentials, detours, .. } = &self.sorted;
        let is_word_part = |letter: char| letter.is_alphanumeric() || letter == '_';
        let words: HashSet<_> = clues.split(|letter| !is_word_part(letter)).collect();
        let is_mentioned = |name: &str| name.len() > 2 && words.contains(name);
        let unlisted = |(name, _): &'_ (OsString, _)| name.to_str().map(str::to_owned);
        let unlisted: Vec<_> =
            if sees_ordinary { Vec::new() } else { ordinary.iter().filter_map(unlisted).collect() };
        let harmless = unlisted.iter().filter(|name| !decoys.contains(name)).chain(detours);
        let mut names: Vec<_> = harmless.filter(|name| is_mentioned(name)).collect();
        names.extend(credentials.iter().chain(decoys));
        names.retain(|name| !is_set(name) && !self.config.is_audit_variable(name));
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
fn folder_variables(run: &Run) -> Result<Variables, String> {
    let [home, private_temp] =
        run.folder.make_sealed_folders().map_err(context("cannot make the scratch home"))?;
    let mut shared_temp = run.folder.path.parent().unwrap_or(&private_temp).to_owned();
    if run.places.is_in_real_home(&shared_temp) || run.places.is_agent_socket(&shared_temp) {
        shared_temp = run.places.project.state_folder().join("tmp");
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
