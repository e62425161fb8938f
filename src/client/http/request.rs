//! What a test can ask of a recorded request.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::client::rule::valid;
use crate::wire::sinks::{Request, field_values, header_values};

impl Request {
    /// Such as `POST`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The URL that the client asked for, with its query.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The URL's path, still percent-encoded.
    pub fn path(&self) -> &str {
        let url = self.url.split('?').next().unwrap_or_default();
        url.match_indices('/').nth(2).map_or("/", |(start, _)| &url[start..])
    }

    /// `HTTP/1.0`, `HTTP/1.1` or `HTTP/2.0`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The first query field of this name, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        first_field(self.query_string().as_bytes(), name)
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.header_values(name).first().copied()
    }

    /// Every header of this name, in order.
    pub fn header_values(&self, name: &str) -> Vec<&str> {
        header_values(&self.headers, name)
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The body, with gzip or deflate undone.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body as text. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The first field of this name in a URL-encoded body, decoded.
    pub fn form(&self, name: &str) -> Option<String> {
        first_field(&self.body, name)
    }

    /// The body as JSON. It panics if the body is no `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        let parsed = serde_json::from_slice(&self.body);
        valid(parsed.map_err(|why| format!("the body of {} {}: {why}", self.method, self.path())))
    }
}

fn first_field(encoded: &[u8], name: &str) -> Option<String> {
    field_values(encoded, name).into_iter().next().map(Cow::into_owned)
}
