//! How a test builds a reply.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::json_of;
use crate::client::rule::valid;
use crate::config::stubs::Response;

impl Response {
    /// An empty reply. It panics unless `status` is from 200 to 599.
    #[track_caller]
    pub fn new(status: u16) -> Self {
        valid(Self::with_status(status))
    }

    /// No reply: the connection is closed or, in HTTP/2, the stream is reset.
    pub fn drop_connection() -> Self {
        Self::DROPPED
    }

    /// Adds a header. The sink works out `Content-Length` itself.
    #[track_caller]
    pub fn header(self, name: &str, value: &str) -> Self {
        valid(self.with_header(name, value))
    }

    /// Sets the body, as `text/plain`.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.with_text(text.into())
    }

    /// Sets the body, as `application/octet-stream`.
    pub fn bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.with_body("application/octet-stream", bytes.into().into())
    }

    /// Sets the body, as `application/json`.
    #[track_caller]
    pub fn json(self, value: impl Serialize) -> Self {
        self.with_json(&json_of(value).0)
    }

    /// Sets the body to a file, read now. A relative path starts at the workspace.
    #[track_caller]
    pub fn file(self, path: impl AsRef<Path>) -> Self {
        valid(self.with_file(path.as_ref()))
    }

    /// Holds the reply back for this long.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

impl From<u16> for Response {
    #[track_caller]
    fn from(status: u16) -> Self {
        Self::new(status)
    }
}
