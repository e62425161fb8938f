//! Sorts the real environment by who may see each variable.

use std::collections::HashSet;

use crate::config::{
    Config, Environment, Treatment, Variables, is_allowed, scratch_variables, with_decoys,
};

/// Secrets have been taken out.
#[derive(Default)]
pub(crate) struct Sorted {
    /// The allowlist and cargo's `[env]`, which every process sees.
    pub listed: Variables,
    /// The other ordinary ones, which a `#[dry_test]` does not see.
    pub ordinary: Variables,
    /// Those of either sort that hold a decoy.
    pub decoys: Vec<String>,
    pub credentials: Vec<String>,
    pub detours: Vec<String>,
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
