//! What a test may do: its attribute and `dry-test.toml`, resolved once.

mod allow_write;
pub(crate) mod cargo_config;
mod check;
pub(crate) mod credentials;
mod database;
mod environment;
mod fetch;
mod file;
mod grant;
mod installed;
mod options;
pub(crate) mod paths;
pub(crate) mod places;
pub(crate) mod ports;
mod project;
mod recordings;
mod self_test;
mod source;
pub(crate) mod stubs;
mod tooling;
mod treatment;
mod twin;

pub(crate) use allow_write::{AllowWrite, Folder};
pub(crate) use check::syntax;
pub(crate) use check::syntax::expand;
pub(crate) use check::{OptionError, check_options};
pub(crate) use credentials::{Credentials, has_credential_name};
pub(crate) use database::{Database, DatabaseEngine, DatabaseError};
pub(crate) use environment::{Environment, Variables, is_allowed, scratch_variables};
pub(crate) use fetch::Fetch;
pub(crate) use file::{Config, ConfigError, FILE_NAME as CONFIG_FILE, GuardChoice};
pub(crate) use grant::{Grant, Granted, belongs_to};
pub use options::Options;
pub(crate) use options::Spec;
pub(crate) use places::Places;
pub(crate) use ports::{DNS_PORT, is_database_port};
pub(crate) use project::Project;
pub(crate) use recordings::Recordings;
pub(crate) use self_test::{Part, switched_off};
#[cfg(feature = "__servers")]
pub(crate) use source::TlsMode;
pub(crate) use source::{Address, Endpoint, Engine, Location, ServerUrl, Source};
pub(crate) use stubs::{Stubs, StubsFiles};
pub(crate) use tooling::{PROPTEST_FOLDER, Tooling};
pub(crate) use treatment::{Treatment, with_decoys};
pub(crate) use twin::Twin;
