//! How a test builds a reply.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::json_of;
use crate::client::rule::valid;
use crate::config::stubs::HttpResponse;

/// The answer to an HTTP request. A bare status converts into one.
///
/// ```no_run
/// # let dry = dry_test::Dry::current();
/// let busy = dry_test::Response::new(429).header("retry-after", "1").text("slow down");
/// dry.http().stub("GET /usage").reply(busy).reply(200);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Response(pub(super) HttpResponse);

impl Response {
    /// An empty reply. It panics unless `status` is from 200 to 599.
    #[track_caller]
    pub fn new(status: u16) -> Self {
        Self(valid(HttpResponse::with_status(status)))
    }

    /// No reply: the connection is closed or, in HTTP/2, the stream is reset.
    pub fn drop_connection() -> Self {
        Self(HttpResponse::DROPPED)
    }

    /// Adds a header. The sink works out `Content-Length` itself.
    #[track_caller]
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(valid(self.0.with_header(name, value)))
    }

    /// Sets the body, as `text/plain`.
    pub fn text(self, text: impl Into<String>) -> Self {
        Self(self.0.with_text(text.into()))
    }

    /// Sets the body, as `application/octet-stream`.
    pub fn bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self(self.0.with_body("application/octet-stream", bytes.into().into()))
    }

    /// Sets the body, as `application/json`.
    #[track_caller]
    pub fn json(self, value: impl Serialize) -> Self {
        Self(self.0.with_json(&json_of(value).0))
    }

    /// Sets the body to a file, read now. A relative path starts at the workspace.
    #[track_caller]
    pub fn file(self, path: impl AsRef<Path>) -> Self {
        Self(valid(self.0.with_file(path.as_ref())))
    }

    /// Holds the reply back for this long.
    pub fn delay(self, delay: Duration) -> Self {
        Self(HttpResponse { delay, ..self.0 })
    }
}

impl From<u16> for Response {
    #[track_caller]
    fn from(status: u16) -> Self {
        Self::new(status)
    }
}
