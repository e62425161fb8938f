//! What a test can ask of a recorded request.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::client::rule::{Arrived, Sink, valid};
use crate::config::stubs::HttpReply;
use crate::wire::sinks::{Arrival, HttpRequest, SinkCall, field_values, header_values};

/// An HTTP request that reached the sink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request(HttpRequest);

impl Arrived for Request {
    type Reply = HttpReply;
    const SINK: Sink<HttpReply> = SinkCall::Http;
    const PLURAL: &str = "requests";

    fn of(arrival: Arrival) -> Option<Self> {
        if let Arrival::Request(request) = arrival { Some(Self(request)) } else { None }
    }
}

impl Request {
    /// Such as `POST`.
    pub fn method(&self) -> &str {
        &self.0.method
    }

    /// The URL that the client asked for, with its query.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// The URL's path, still percent-encoded.
    pub fn path(&self) -> &str {
        let url = self.0.url.split('?').next().unwrap_or_default();
        url.match_indices('/').nth(2).map_or("/", |(start, _)| &url[start..])
    }

    /// `HTTP/1.0`, `HTTP/1.1` or `HTTP/2.0`.
    pub fn version(&self) -> &str {
        &self.0.version
    }

    /// The first query field of this name, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        first_field(self.0.query_string().as_bytes(), name)
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.header_values(name).first().copied()
    }

    /// Every header of this name, in order.
    pub fn header_values(&self, name: &str) -> Vec<&str> {
        header_values(&self.0.headers, name)
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.0.headers
    }

    /// The body, with gzip or deflate undone.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The body as text. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0.body)
    }

    /// The first field of this name in a URL-encoded body, decoded.
    pub fn form(&self, name: &str) -> Option<String> {
        first_field(&self.0.body, name)
    }

    /// The body as JSON. It panics if the body is no `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        let parsed = serde_json::from_slice(&self.0.body);
        valid(parsed.map_err(|why| format!("the body of {} {}: {why}", self.0.method, self.path())))
    }
}

fn first_field(encoded: &[u8], name: &str) -> Option<String> {
    field_values(encoded, name).into_iter().next().map(Cow::into_owned)
}
