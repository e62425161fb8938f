//! What a test holds.

mod closures;
pub(crate) mod command;
mod http;
pub(crate) mod link;
mod mail;
mod rule;

pub use command::Command;
pub use http::{Http, HttpRule};
pub use mail::{Mail, MailRule};
