//! Keeps real secrets out of everything that is printed or saved, and traces fake ones.

mod audited;
mod content;
mod decoys;
mod names;
mod needles;
mod redactor;
mod shapes;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod statement;
mod stream;
mod tokens;
mod values;

pub(crate) use content::is_secret_field;
pub(crate) use decoys::{Decoys, decoy_for};
pub(crate) use names::looks_secret;
pub(crate) use redactor::Redactor;
pub(crate) use stream::Stream;
pub(crate) use tokens::{holds_private_key, is_made_of_words};
pub(crate) use values::{Holds, bare_secret, is_reference, secrets_in_file};

/// What is shown in place of a secret.
pub(crate) const REDACTED: &str = "<redacted>";

/// Makes a property test try the same inputs on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1412);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
