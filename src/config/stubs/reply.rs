//! What the sinks answer.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::RuleError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HttpResponse {
    /// With none, the connection is dropped.
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    /// Sent unless `headers` names another.
    pub content_type: Option<String>,
    pub body: Bytes,
    pub delay: Duration,
}

impl HttpResponse {
    pub const DROPPED: Self = Self {
        status: None,
        headers: Vec::new(),
        content_type: None,
        body: Bytes::new(),
        delay: Duration::ZERO,
    };

    pub fn with_status(status: u16) -> Result<Self, RuleError> {
        if !(200..600).contains(&status) {
            return Err(RuleError::Status(status));
        }
        Ok(Self { status: Some(status), ..Self::DROPPED })
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Result<Self, RuleError> {
        HeaderValue::from_str(value).map_err(|_| RuleError::HeaderValue(name.into()))?;
        self.headers.push((header_name(name)?, value.into()));
        Ok(self)
    }

    pub fn with_body(self, content_type: &str, body: Bytes) -> Self {
        Self { content_type: Some(content_type.into()), body, ..self }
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
            _ => "application/octet-stream",
        };
        Ok(self.with_body(content_type, body.into()))
    }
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
