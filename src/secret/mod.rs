//! Keeps real secrets out of everything that is printed or saved, and traces fake ones.

mod audited;
mod decoys;
mod names;
mod needles;
mod redactor;
mod shapes;
mod stream;

pub(crate) use decoys::Decoys;
pub(crate) use names::{is_credential_header, looks_secret};
pub(crate) use redactor::Redactor;
pub(crate) use stream::Stream;

/// What is shown in place of a secret.
pub(crate) const REDACTED: &str = "<redacted>";

/// Makes a property test try the same inputs on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1412);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
