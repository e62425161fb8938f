//! How a test builds a reply.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::json_of;
use crate::client::rule::valid;
use crate::config::stubs::{HttpResponse, Step};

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
        Self(self.0.with_bytes(bytes.into().into()))
    }

    /// Sets the body, as `application/json`.
    #[track_caller]
    pub fn json(self, value: impl Serialize) -> Self {
        Self(self.0.with_json(&json_of(value).0))
    }

    /// Sets the body to a protobuf message.
    #[cfg(feature = "prost")]
    pub fn protobuf(self, message: impl prost::Message) -> Self {
        self.bytes(message.encode_to_vec())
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

    /// Adds a trailer, which gRPC calls trailing metadata.
    #[track_caller]
    pub fn trailer(self, name: &str, value: &str) -> Self {
        Self(valid(self.0.with_trailer(name, value)))
    }

    /// Ends a gRPC call with this status, such as 5 for `NOT_FOUND`, after the reply's messages.
    #[track_caller]
    pub fn grpc_status(self, code: u8, message: &str) -> Self {
        Self(valid(self.0.with_grpc_status(code, message)))
    }
}

/// A streamed reply is a series of gRPC or WebSocket messages or, for a plain request, of server-sent
/// events.
///
/// ```no_run
/// # use std::time::Duration;
/// # let dry = dry_test::Dry::current();
/// let prices = dry_test::Response::stream().send_json([1]).pause(Duration::from_millis(50));
/// dry.http().stub("GET wss://feed.test/prices").reply(prices.send_json([2]).close(1000));
/// ```
impl Response {
    /// A stream that has no message yet.
    pub fn stream() -> Self {
        Self(HttpResponse::ok().with_steps([]))
    }

    /// Adds a text message.
    pub fn send_text(self, text: impl Into<String>) -> Self {
        self.send(Self::new(200).text(text))
    }

    /// Adds a binary message.
    pub fn send_bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.send(Self::new(200).bytes(bytes))
    }

    /// Adds a text message that holds this JSON.
    #[track_caller]
    pub fn send_json(self, value: impl Serialize) -> Self {
        self.send(Self::new(200).json(value))
    }

    /// Adds a protobuf message.
    #[cfg(feature = "prost")]
    pub fn send_protobuf(self, message: impl prost::Message) -> Self {
        self.send_bytes(message.encode_to_vec())
    }

    /// Adds a server-sent event that has a name.
    #[track_caller]
    pub fn send_event(self, name: &str, data: impl Into<String>) -> Self {
        Self(valid(self.0.with_event(name, &Self::new(200).text(data).0)))
    }

    /// Waits for this long before it goes on.
    pub fn pause(self, length: Duration) -> Self {
        Self(self.0.with_steps([Step::Pause(length)]))
    }

    /// Closes a WebSocket with this code, such as 1000 for a normal end.
    #[track_caller]
    pub fn close(self, code: u16) -> Self {
        Self(valid(self.0.with_close(code)))
    }

    fn send(self, content: Self) -> Self {
        Self(self.0.with_steps(content.0.steps()))
    }
}

impl From<u16> for Response {
    #[track_caller]
    fn from(status: u16) -> Self {
        Self::new(status)
    }
}
