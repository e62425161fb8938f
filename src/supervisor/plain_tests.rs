//! Which grants reach the plain tests of a test binary, which all share one process.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use super::run::Run;
use crate::config::Granted;
use crate::model::TestName;
use crate::sys::registered;

/// libtest's flags whose value is the next word, besides `--skip`.
const VALUED_FLAGS: &[&str] =
    &["--test-threads", "--format", "--color", "--logfile", "--shuffle-seed", "-Z"];
/// Those that bear on which tests run.
const SELECTING_FLAGS: &[&str] = &["--exact", "--ignored", "--include-ignored"];

pub(crate) struct TestBinary<'a> {
    /// Runs the binary under a seal of its own.
    pub sealed_command: &'a [OsString],
    pub file: &'a Path,
    pub args: &'a [OsString],
}

/// The part of libtest's arguments that says which tests run.
#[derive(Default)]
pub(super) struct Selection {
    pub filters: Vec<String>,
    flags: Vec<String>,
}

impl Selection {
    fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }
}

impl TestBinary<'_> {
    /// Listing runs no test, so it needs no grant and no audit.
    pub fn only_lists(&self) -> bool {
        self.args.iter().any(|word| word == "--list" || word == "--help" || word == "-h")
    }

    pub(super) fn is_doctest(&self) -> bool {
        self.file.file_stem().is_some_and(|stem| stem == "rust_out")
    }

    /// `None` unless the file's name ends in a hash, as those of cargo's test binaries do.
    pub(super) fn crate_name(&self) -> Option<String> {
        let (name, hash) = self.file.file_stem()?.to_str()?.rsplit_once('-')?;
        (hash.len() == 16).then(|| name.to_owned())
    }

    pub(super) fn selection(&self) -> Selection {
        let mut selection = Selection::default();
        let mut words = self.args.iter().map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = words.next() {
            match word.as_str() {
                "--" => selection.filters.extend(&mut words),
                "--skip" => {
                    selection.flags.extend(words.next().map(|name| format!("--skip={name}")))
                }
                flag if VALUED_FLAGS.contains(&flag) => drop(words.next()),
                flag if SELECTING_FLAGS.contains(&flag) || flag.starts_with("--skip=") => {
                    selection.flags.push(word);
                }
                flag if flag.starts_with('-') => {}
                _ => selection.filters.push(word),
            }
        }
        selection
    }

    /// The name of the test, if the arguments run one at most.
    pub(super) fn only_name(&self) -> Option<String> {
        let selection = self.selection();
        let is_exact = selection.has("--exact") && !self.only_lists();
        <[_; 1]>::try_from(selection.filters).ok().filter(|_| is_exact).map(|[name]| name)
    }

    pub fn granted(&self, run: &Run) -> Granted {
        let grants = &run.config.grants;
        if self.only_lists() || grants.is_empty() {
            return Granted::default();
        }
        let has_audited_tests = registered().any(|test| !test.options.audit.is_empty());
        let names_matter = has_audited_tests || grants.iter().any(|grant| grant.tests.is_some());
        match names_matter.then(|| self.plain_tests(run)).flatten() {
            Some(tests) if tests.is_empty() => Granted::default(),
            Some(tests) => grants
                .iter()
                .filter(|grant| tests.iter().all(|test| grant.reaches(Some(test))))
                .collect(),
            None => run.granted(None),
        }
    }

    /// `None` where the binary cannot say, as a doctest cannot.
    pub(super) fn plain_tests(&self, run: &Run) -> Option<Vec<TestName>> {
        let (binary, selection) = (self.crate_name()?, self.selection());
        let paths = if selection.has("--exact") && !selection.filters.is_empty() {
            selection.filters
        } else if run.site.places.project.has_own_harness(&binary) {
            // Asking it for a list might run it. It counts as one test, which `binary::*` names.
            vec![String::new()]
        } else {
            self.listed(&selection)?
        };
        let guarded: HashSet<_> = registered()
            .filter(|test| !test.name.is_empty())
            .map(|test| TestName::new(test.module, test.name).path)
            .collect();
        let plain = paths.into_iter().filter(|path| !guarded.contains(path));
        Some(plain.map(|path| TestName { binary: binary.clone(), path }).collect())
    }

    fn listed(&self, selection: &Selection) -> Option<Vec<String>> {
        let mut tests = self.list(selection, None)?;
        if !selection.has("--ignored") && !selection.has("--include-ignored") {
            let ignored: HashSet<_> =
                self.list(selection, Some("--ignored"))?.into_iter().collect();
            tests.retain(|test| !ignored.contains(test));
        }
        Some(tests)
    }

    fn list(&self, selection: &Selection, flag: Option<&str>) -> Option<Vec<String>> {
        let mut command = Command::new(&self.sealed_command[0]);
        command.args(&self.sealed_command[1..]).arg("--list").args(flag).args(&selection.flags);
        command.arg("--").args(&selection.filters).stdin(Stdio::null());
        let output = command.output().ok().filter(|output| output.status.success())?;
        let text = String::from_utf8_lossy(&output.stdout);
        let names = text.lines().filter_map(|line| {
            line.strip_suffix(": test").or_else(|| line.strip_suffix(": benchmark"))
        });
        Some(names.map(str::to_owned).collect())
    }
}
