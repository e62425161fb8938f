//! Keeps real secrets out of everything that is printed or saved, and traces fake ones.

mod audited;
mod decoys;
mod names;
mod needles;
mod redactor;
mod shapes;
mod stream;

use std::fmt;

pub(crate) use decoys::Decoys;
pub(crate) use names::{is_credential_header, looks_secret};
pub(crate) use redactor::Redactor;
use serde::{Deserialize, Serialize};
pub(crate) use stream::Stream;

/// What is shown in place of a secret.
pub(crate) const REDACTED: &str = "<redacted>";

/// A value that cannot be printed by accident.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

/// Makes a property test try the same inputs on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1412);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
