//! What a test may do: its attribute and `dry-test.toml`, resolved once.

mod source;
pub(crate) mod stubs;

pub(crate) use source::{Endpoint, Engine, Location, ServerUrl, Source};
pub(crate) use stubs::{Stubs, StubsError};
