//! What the sinks answer.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::RuleError;

/// The trailer that ends a gRPC call.
pub(crate) const GRPC_STATUS: &str = "grpc-status";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HttpResponse {
    /// With none, the connection is dropped.
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    /// Sent unless `headers` names another.
    pub content_type: Option<String>,
    pub body: Bytes,
    pub delay: Duration,
    /// What follows the body, in a streamed reply.
    pub stream: Option<Vec<Step>>,
    pub trailers: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Step {
    Send(Message),
    Pause(Duration),
    /// With the code for a WebSocket.
    Close(u16),
}

/// A message of gRPC or a WebSocket, or a server-sent event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub body: Bytes,
    pub is_text: bool,
    pub event: Option<String>,
}

impl HttpResponse {
    pub const DROPPED: Self = Self {
        status: None,
        headers: Vec::new(),
        content_type: None,
        body: Bytes::new(),
        delay: Duration::ZERO,
        stream: None,
        trailers: Vec::new(),
    };
    pub const EVENT_STREAM: &str = "text/event-stream";
    const BINARY: &str = "application/octet-stream";

    pub fn ok() -> Self {
        Self { status: Some(200), ..Self::DROPPED }
    }

    pub fn with_status(status: u16) -> Result<Self, RuleError> {
        if !(200..600).contains(&status) {
            return Err(RuleError::Status(status));
        }
        Ok(Self { status: Some(status), ..Self::DROPPED })
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Result<Self, RuleError> {
        self.headers.push(field(name, value)?);
        Ok(self)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn with_trailer(mut self, name: &str, value: &str) -> Result<Self, RuleError> {
        self.trailers.push(field(name, value)?);
        Ok(self)
    }

    pub fn with_grpc_status(self, code: u8, message: &str) -> Result<Self, RuleError> {
        if code > 16 {
            return Err(RuleError::GrpcStatus(code));
        }
        let message = utf8_percent_encode(message, const { &CONTROLS.add(b'%').add(b' ') });
        let response = self.with_trailer(GRPC_STATUS, &code.to_string())?;
        response.with_trailer("grpc-message", &message.to_string())
    }

    pub fn with_steps(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.stream.get_or_insert_default().extend(steps);
        self
    }

    /// Adds the body of `content` to the stream, as a server-sent event of this name.
    pub fn with_event(self, name: &str, content: &Self) -> Result<Self, RuleError> {
        if name.contains(['\r', '\n']) {
            return Err(RuleError::EventName(name.into()));
        }
        let event = content.message().map(|one| Message { event: Some(name.into()), ..one });
        Ok(self.with_steps(event.map(Step::Send)))
    }

    pub fn with_close(self, code: u16) -> Result<Self, RuleError> {
        if !matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999) {
            return Err(RuleError::CloseCode(code));
        }
        Ok(self.with_steps([Step::Close(code)]))
    }

    fn message(&self) -> Option<Message> {
        let is_text = self.content_type.as_ref()? != Self::BINARY;
        let is_text = is_text && str::from_utf8(&self.body).is_ok();
        Some(Message { body: self.body.clone(), is_text, event: None })
    }

    /// The body as a message, if it has one, and then the stream.
    pub fn steps(&self) -> Vec<Step> {
        let stream = self.stream.iter().flatten().cloned();
        self.message().map(Step::Send).into_iter().chain(stream).collect()
    }

    pub fn with_body(self, content_type: &str, body: Bytes) -> Self {
        Self { content_type: Some(content_type.into()), body, ..self }
    }

    pub fn with_bytes(self, bytes: Bytes) -> Self {
        self.with_body(Self::BINARY, bytes)
    }

    pub fn with_text(self, text: String) -> Self {
        self.with_body("text/plain; charset=utf-8", text.into())
    }

    pub fn with_json(self, json: &serde_json::Value) -> Self {
        self.with_body("application/json", json.to_string().into())
    }

    pub fn with_file(self, path: &std::path::Path) -> Result<Self, RuleError> {
        let body = std::fs::read(path).map_err(|error| RuleError::BodyFile(path.into(), error))?;
        let content_type = match path.extension().and_then(|extension| extension.to_str()) {
            Some("json") => "application/json",
            Some("xml") => "application/xml",
            Some("html") => "text/html; charset=utf-8",
            Some("txt") => "text/plain; charset=utf-8",
            _ => Self::BINARY,
        };
        Ok(self.with_body(content_type, body.into()))
    }
}

fn field(name: &str, value: &str) -> Result<(String, String), RuleError> {
    HeaderValue::from_str(value).map_err(|_| RuleError::HeaderValue(name.into()))?;
    Ok((header_name(name)?, value.into()))
}

/// The name in lower case, if it is valid.
pub(super) fn header_name(name: &str) -> Result<String, RuleError> {
    let parsed = HeaderName::from_bytes(name.as_bytes());
    parsed.map(|name| name.to_string()).map_err(|_| RuleError::HeaderName(name.into()))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum HttpReply {
    Fixed(HttpResponse),
    /// The test's closure of this number makes it.
    Computed(usize),
}

/// An SMTP reply that accepts or refuses a mail.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub(crate) struct SmtpCode(u16);

impl SmtpCode {
    pub fn refusal(self) -> Option<u16> {
        (self.0 != 250).then_some(self.0)
    }
}

impl TryFrom<u16> for SmtpCode {
    type Error = RuleError;

    fn try_from(code: u16) -> Result<Self, RuleError> {
        match code {
            250 | 400..600 => Ok(Self(code)),
            _ => Err(RuleError::SmtpCode(code)),
        }
    }
}

/// What a stub program prints, and how it exits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Output {
    pub stdout: Bytes,
    pub stderr: Bytes,
    pub status: u8,
    /// It reads nothing, which leaves the input for its caller.
    pub leaves_input: bool,
}
