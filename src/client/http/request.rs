//! What a test can ask of a recorded request.

use std::borrow::Cow;
use std::fmt::Display;

use serde::de::DeserializeOwned;

use crate::client::rule::{Arrived, Sink, valid};
use crate::config::stubs::HttpReply;
use crate::wire::sinks::{Arrival, HttpRequest, SinkCall, field_values, header_values};

/// An HTTP request that reached the sink, or one message of a gRPC call or a WebSocket.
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
        self.0.path()
    }

    /// The name of a GraphQL, JSON-RPC, AWS or gRPC call, as reports show it.
    pub fn operation(&self) -> Option<&str> {
        self.0.operation.as_deref()
    }

    /// `HTTP/1.0`, `HTTP/1.1` or `HTTP/2.0`.
    pub fn version(&self) -> &str {
        &self.0.version
    }

    /// The first query field of this name, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        let values = field_values(self.0.query_string().as_bytes(), name);
        values.into_iter().next().map(Cow::into_owned)
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.header(name)
    }

    /// Every header of this name, in order.
    pub fn header_values(&self, name: &str) -> Vec<&str> {
        header_values(&self.0.headers, name)
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.0.headers
    }

    /// The body, with gzip, deflate, `aws-chunked` and the framing of gRPC undone.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The body as text. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0.body)
    }

    /// The first field of this name in a URL-encoded or multipart form, decoded.
    pub fn form(&self, name: &str) -> Option<String> {
        self.0.form_value(name).map(|value| String::from_utf8_lossy(&value).into_owned())
    }

    /// As [`Self::form`], for an uploaded file that may not be text.
    pub fn form_bytes(&self, name: &str) -> Option<Vec<u8>> {
        self.0.form_value(name).map(Vec::from)
    }

    /// The body as JSON. It panics if the body is no `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        self.parsed(serde_json::from_slice(&self.0.body))
    }

    /// The body as a protobuf message. It panics if the body is no `M`.
    #[cfg(feature = "prost")]
    #[track_caller]
    pub fn protobuf<M: prost::Message + Default>(&self) -> M {
        self.parsed(M::decode(self.body()))
    }

    #[track_caller]
    fn parsed<T>(&self, parsed: Result<T, impl Display>) -> T {
        valid(parsed.map_err(|why| format!("the body of {} {}: {why}", self.0.method, self.path())))
    }
}
