//! What did not reach a sealed run, and why.

use super::text::{counted, escape_controls};
use crate::config::Grant;
use crate::model::TestName;

pub(crate) enum Unreached<'a> {
    /// It names some of the plain tests in the process, but not the others.
    Shared {
        named: &'a TestName,
        others: &'a [&'a TestName],
    },
    /// With one of the plain tests that ran.
    NamesNone(&'a TestName),
    /// The run is a doctest or a command.
    Nameless,
    Fetch,
}

pub(crate) fn missed_in_home(paths: &[String]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let named = escape_controls(&paths[..paths.len().min(MOST_NAMED)].join(", "));
    (!paths.is_empty()).then(|| {
        format!("withheld: {named}; HOME is an empty folder, in which a test can put its own files")
    })
}

pub(crate) fn unreached(grant: &Grant, why: Unreached) -> String {
    let patterns: Vec<_> = grant.tests.iter().flatten().map(glob::Pattern::as_str).collect();
    let why = match why {
        Unreached::Shared { named, others } => {
            let more = match others.len() as u64 - 1 {
                0 => String::new(),
                more => format!(" and {}", counted(more, "other plain test")),
            };
            format!(
                "tests = {patterns:?} leaves out {}{more} in the same process; \
                 use nextest, or run only the tests that it names: cargo test -- --exact {}",
                others[0].path, named.path
            )
        }
        Unreached::NamesNone(TestName { binary, path }) => {
            // A binary without libtest's harness counts as one test, which has no name.
            let path = if path.is_empty() { "*" } else { path };
            format!("tests = {patterns:?} names no plain test that ran, such as {binary}::{path}")
        }
        Unreached::Nameless => format!(
            "it has tests = {patterns:?}, and the seal knows no test's name in a doctest or a command"
        ),
        Unreached::Fetch => "fetch works only in a #[dry_test] and under `dry-test run`".to_owned(),
    };
    escape_controls(&format!("the grant {:?} did not reach this run: {why}", grant.reason))
}
