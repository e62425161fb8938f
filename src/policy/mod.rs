//! What a test may do: its attribute and `dry-test.toml`, resolved once.

mod source;
pub(crate) mod stubs;

#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) use source::TlsMode;
pub(crate) use source::{Endpoint, Engine, Location, ServerUrl, Source};
pub(crate) use stubs::{Stubs, StubsError};
