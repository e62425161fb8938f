//! What a test may do: its attribute and `dry-test.toml`, resolved once.

mod source;

pub(crate) use source::{Endpoint, Engine, Location, ServerUrl, Source};
