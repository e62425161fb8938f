//! Which grants reach the plain tests of a test binary, which all share one process.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use super::run::Run;
use crate::policy::{Granted, TestName};
use crate::sys::registered;

/// libtest's flags whose value is the next word.
const VALUED_FLAGS: &[&str] =
    &["--skip", "--test-threads", "--format", "--color", "--logfile", "--shuffle-seed", "-Z"];

pub(crate) struct TestBinary<'a> {
    /// Runs the binary under a seal of its own.
    pub sealed_command: &'a [OsString],
    pub file: &'a Path,
    pub args: &'a [OsString],
}

impl TestBinary<'_> {
    /// Listing runs no test, so it needs no grant and no audit.
    pub fn only_lists(&self) -> bool {
        self.args.iter().any(|word| word == "--list" || word == "--help" || word == "-h")
    }

    pub fn granted(&self, run: &Run) -> Granted {
        let grants = &run.config.grants;
        if self.only_lists() || grants.is_empty() {
            return Granted::default();
        }
        let has_audited_tests = registered().any(|test| !test.options.audit.is_empty());
        let names_matter = has_audited_tests || grants.iter().any(|grant| grant.tests.is_some());
        match names_matter.then(|| self.plain_tests()).flatten() {
            Some(tests) if tests.is_empty() => Granted::default(),
            Some(tests) => grants
                .iter()
                .filter(|grant| tests.iter().all(|test| grant.reaches(Some(test))))
                .collect(),
            None => run.granted(None),
        }
    }

    /// `None` where the binary cannot say, as a doctest cannot.
    fn plain_tests(&self) -> Option<Vec<TestName>> {
        let stem = self.file.file_stem()?.to_string_lossy();
        // Only cargo's test binaries end in a hash. Asking any other would run it.
        let (binary, _) = stem.rsplit_once('-').filter(|(_, hash)| hash.len() == 16)?;
        let guarded: HashSet<_> =
            registered().map(|test| TestName::new(test.module, test.name).path).collect();
        let paths = self.named_exactly().or_else(|| self.listed())?;
        Some(
            paths
                .into_iter()
                .filter(|path| !guarded.contains(path))
                .map(|path| TestName { binary: binary.to_owned(), path })
                .collect(),
        )
    }

    fn named_exactly(&self) -> Option<Vec<String>> {
        let mut words = self.args.iter().map(|word| word.to_string_lossy());
        let mut names = Vec::new();
        while let Some(word) = words.next() {
            if VALUED_FLAGS.contains(&&*word) {
                words.next();
            } else if !word.starts_with('-') {
                names.push(word.into_owned());
            }
        }
        (self.args.iter().any(|word| word == "--exact") && !names.is_empty()).then_some(names)
    }

    fn listed(&self) -> Option<Vec<String>> {
        let mut tests = self.list(None)?;
        if !self.args.iter().any(|word| word == "--ignored" || word == "--include-ignored") {
            let ignored: HashSet<_> = self.list(Some("--ignored"))?.into_iter().collect();
            tests.retain(|test| !ignored.contains(test));
        }
        Some(tests)
    }

    fn list(&self, flag: Option<&str>) -> Option<Vec<String>> {
        let mut command = Command::new(&self.sealed_command[0]);
        command
            .args(&self.sealed_command[1..])
            .arg("--list")
            .args(flag)
            .args(self.args)
            .stdin(Stdio::null());
        let output = command.output().ok().filter(|output| output.status.success())?;
        let text = String::from_utf8_lossy(&output.stdout);
        let names = text.lines().filter_map(|line| {
            line.strip_suffix(": test").or_else(|| line.strip_suffix(": benchmark"))
        });
        Some(names.map(str::to_owned).collect())
    }
}
