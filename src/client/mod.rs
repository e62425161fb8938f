//! What a test holds.

pub(crate) mod attribute;
mod closures;
pub(crate) mod command;
mod current;
mod database;
mod effects;
mod http;
pub(crate) mod link;
mod mail;
mod rule;
mod switch;

pub use command::{Command, Invocation};
pub use current::Dry;
#[cfg(feature = "rstest")]
pub use current::dry;
pub use database::Database;
pub use effects::Effects;
pub use http::{Http, HttpRule, Request, Response};
pub use mail::{Attachment, Mail, MailRule, Message};
pub use switch::{Switch, SwitchReport};
